/* What passes between a runtime and the SDK. A real runtime hands over a table of functions for the SDK
 * to wrap; here the SDK puts its hooks in the table, and the runtime calls them. */
#pragma once
#include "hsa_api.h"

enum { GPUS = 2, HOST = -1 };
#define LOGICAL_NODE(device) (setting("STANDIN_FIRST_NODE", 2) + (device))
#define PCI_BUS(device) (0x20 + 0x10 * (device))

struct call {
    int kind, operation; /* a callback tracing kind, and its operation */
    const void *args;
    size_t args_size;
    enum { NO_STREAM, USES_STREAM, CREATES_STREAM, DESTROYS_STREAM } stream_use;
    struct stream *stream;
    int64_t result;
    const struct hooks *hooks;
    void *traced; /* the SDK's */
};

struct stream {
    int device, queue;
    struct graph *capturing;
    _Atomic uint64_t traced_id; /* the SDK's */
};

struct kernel {
    char *name;                 /* with ".kd" */
    uint64_t descriptor, entry; /* offsets in the code object */
    uint32_t kernarg, lds, scratch, sgprs, vgprs, agprs;
    struct code *code;
    uint64_t traced_id[GPUS]; /* the SDK's */
};

struct code {
    void *image;
    size_t image_size, load_size, kernel_count;
    struct kernel *kernels;
    struct executable *loaded[GPUS];
    uint64_t traced_id[GPUS]; /* the SDK's */
};

struct work {
    enum { KERNEL, COPY } type;
    int device, queue;
    struct kernel *kernel;
    uint32_t groups[3], group_size[3], dynamic_lds;
    int from, to; /* a GPU, or HOST */
    const void *source, *target;
    size_t bytes;
    uint64_t start, end;
    bool is_batched; /* more of its graph follows before the doorbell is rung */
    bool serial;     /* the SDK's: runs alone on its GPU */
    void *traced;    /* the SDK's */
};

struct hooks {
    void (*enter)(struct call *), (*leave)(struct call *);
    void (*enqueue)(struct work *), (*scheduled)(struct work *), (*complete)(struct work *);
    void (*allocate)(int operation, int device, void *address, size_t bytes);
};

struct table {
    struct hsa_api api; /* HSA's real tables */
    const struct hooks *_Atomic hooks;
    bool (*is_busy)(int device); /* these are HSA's too */
    void (*finish)(void);
    void (*watch_signal)(uint64_t signal);
    void (*intercept)(hsa_queue *);
    atomic_bool is_slowly_reporting;
};

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, uint64_t *id);

static inline void hand_over(const char *name, uint32_t version, struct table *table) {
    uint64_t id;
    rocprofiler_register_library_api_table(name, NULL, version, (void *[]){table}, 1, &id);
}

static inline void enter_call(struct table *table, struct call *call) {
    if ((call->hooks = table->hooks)) call->hooks->enter(call);
}

static inline int64_t leave_call(struct call *call, int64_t result) {
    call->result = result;
    if (call->hooks) call->hooks->leave(call);
    return result;
}

/* For a `struct call` initialiser: the arguments of `name`, in the SDK's layout. */
#define ARGS(name, ...) .args = &(name##_args){__VA_ARGS__}, .args_size = sizeof(name##_args)
