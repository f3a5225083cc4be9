/* Somebody else's profiler, which counts dispatches and listens to HIP's calls and to loads of code. If
 * EXPORTED it waits to be found, as Kineto and rocprofv3 do; otherwise it forces itself in when loaded, as
 * JAX and Proton do. */
#include "common.h"

int rocprofiler_force_configure(void *);
int rocprofiler_create_context(uint64_t *);
int rocprofiler_start_context(uint64_t);
int rocprofiler_configure_callback_tracing_service(uint64_t, int, const int *, size_t, void *, void *);

static atomic_int dispatches = -1;

/* -1 if the tool was shut out. */
EXPORT int other_tool_dispatches(void) { return dispatches; }

static void count(callback_record record, uint64_t *own UNUSED, void *data UNUSED) {
    dispatches += record.operation == KERNEL_DISPATCH_ENQUEUE && record.phase == CALLBACK_PHASE_ENTER;
}

static void ignore(callback_record record UNUSED, uint64_t *own UNUSED, void *data UNUSED) {}

static int initialize(void *finalize UNUSED, void *data UNUSED) {
    uint64_t context = 0;
    dispatches = 0;
    rocprofiler_create_context(&context);
    rocprofiler_configure_callback_tracing_service(context, CALLBACK_TRACING_KERNEL_DISPATCH, NULL, 0, count,
                                                   NULL);
    rocprofiler_configure_callback_tracing_service(context, CALLBACK_TRACING_HIP_RUNTIME_API, NULL, 0, ignore,
                                                   NULL);
    static const int symbols = CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER;
    if (!getenv("OTHER_TOOL_IGNORES_CODE"))
        rocprofiler_configure_callback_tracing_service(context, CALLBACK_TRACING_CODE_OBJECT, &symbols, 1,
                                                       ignore, NULL);
    return rocprofiler_start_context(context);
}

static configure_result *configure(uint32_t version UNUSED, const char *text UNUSED, uint32_t priority UNUSED,
                                   client_id *id) {
    static configure_result result = {.size = sizeof result, .initialize = initialize};
    id->name = "other tool";
    return &result;
}

#ifdef EXPORTED
EXPORT __typeof__(configure) rocprofiler_configure __attribute__((alias("configure")));
EXPORT int other_tool_force(void) { return rocprofiler_force_configure(configure); }
#else
__attribute__((constructor)) static void force(void) { rocprofiler_force_configure(configure); }
#endif
