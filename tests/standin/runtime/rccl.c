/* librccl: one collective, which launches one kernel through HIP. */
#include "table.h"

int hipModuleLoadData(void **, const void *);
int hipModuleGetFunction(void **, void *, const char *);
int hipModuleLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          void *, void **, void **);

#define KERNEL_NAME "_Z23ncclDevKernel_Generic_4v"

static struct table table;
static void *module, *kernel;

static void start(void) {
    hand_over("rccl", 20000, &table);
    if (!hipModuleLoadData(&module, "stand-in\n" KERNEL_NAME "\n"))
        hipModuleGetFunction(&kernel, module, KERNEL_NAME);
}

EXPORT int ncclAllReduce(const void *source UNUSED, void *target UNUSED, size_t count UNUSED, int type UNUSED,
                         int reduction UNUSED, void *communicator UNUSED, void *stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    struct call call = {.kind = CALLBACK_TRACING_RCCL_API, .operation = RCCL_API_ID_ncclAllReduce};
    enter_call(&table, &call);
    return leave_call(&call, !!hipModuleLaunchKernel(kernel, 4, 1, 1, 256, 1, 1, 0, stream, NULL, NULL));
}
