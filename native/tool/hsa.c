/* Mending what the SDK does to HSA in a process that lives long. */
#include "internal.h"

#include <dlfcn.h>

typedef int create_queue(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, void *);
typedef int create_signal(int64_t, uint32_t, const void *, uint64_t, uint64_t *);

/* HSA only ever appends to its tables. */
typedef struct {
    uint32_t version[4];
    struct {
        uint32_t version[4];
        void *init;
        int (*shut_down)(void);
        void *earlier_functions[5];
        create_queue *queue_create;
    } *core;
    struct {
        uint32_t version[4];
        void *earlier_functions[33];
        create_signal *signal_create;
    } *amd;
} hsa_table;

/* With its first queue SDK 1.3 makes 4,096 signals, which use up the driver's 4,096 events. HSA has to poll
 * any signal made later, and so spins on a core until the process ends. Some events are therefore held back
 * while the SDK takes its share, and handed over as queues come to need them. */
enum { SDK_SIGNALS = 4096, HELD = 512, FOR_THE_FIRST_QUEUE = 256, FOR_A_LATER_QUEUE = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t signals[HELD];
static size_t held;
static int (*destroy_signal)(uint64_t);
static create_queue *next_create_queue;
static create_signal *next_create_signal;

static void hand_over(size_t count) {
    pthread_mutex_lock(&lock);
    while (count-- && held) destroy_signal(signals[--held]);
    pthread_mutex_unlock(&lock);
}

static int on_create_signal(int64_t value, uint32_t count, const void *consumers, uint64_t flags,
                            uint64_t *signal) {
    static _Atomic uint64_t made;
    if (++made == SDK_SIGNALS) hand_over(FOR_THE_FIRST_QUEUE);
    return next_create_signal(value, count, consumers, flags, signal);
}

static int on_create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                           uint32_t private_bytes, uint32_t group_bytes, void *queue) {
    hand_over(FOR_A_LATER_QUEUE);
    return next_create_queue(agent, size, type, callback, data, private_bytes, group_bytes, queue);
}

void hsa_before_wrapping(void *unwrapped) {
    hsa_table *table = unwrapped;
    void *hsa = next_create_signal ? NULL : library_in_use("libhsa-runtime64.so");
    if (!hsa || !(destroy_signal = dlsym(hsa, "hsa_signal_destroy"))) return;
    next_create_signal = table->amd->signal_create;
    while (held < HELD && !next_create_signal(0, 0, NULL, 0, &signals[held])) held++;
    table->amd->signal_create = on_create_signal;
}

/* The SDK keeps HSA's agents for good, and aborts if HSA is shut down and started again. */
static int stay_up(void) { return 0; }

void hsa_after_wrapping(void *wrapped) {
    hsa_table *table = wrapped;
    if (!next_create_signal || next_create_queue) return;
    next_create_queue = table->core->queue_create;
    table->core->queue_create = on_create_queue;
    table->core->shut_down = stay_up;
}

static int (*enable_copy_times)(bool);

void hsa_started(void) {
    void *hsa = library_in_use("libhsa-runtime64.so");
    enable_copy_times = hsa ? dlsym(hsa, "hsa_amd_profiling_async_copy_enable") : NULL;
}

/* The SDK switches this on once, but roctracer and HIP's own profiling switch it off again. */
void hsa_time_copies(void) {
    if (enable_copy_times) enable_copy_times(true);
}
