/* Mending what the SDK does to HSA in a process that lives long. */
#include "../internal.h"

#include <dlfcn.h>

typedef struct {
    uint32_t major, bytes, step, reserved;
    void *entries[];
} api_table;

static void **entry_of(api_table *table, uint32_t major, size_t index) {
    bool known =
        table && table->major == major && table->bytes >= sizeof *table + (index + 1) * sizeof(void *);
    return known && table->entries[index] ? &table->entries[index] : NULL;
}

/* Within a major version, HSA only appends to its tables. */
void **hsa_entry(void *tables, enum hsa_function function) {
    void **part = entry_of(tables, 3, function / HSA_AMD);
    return part ? entry_of(*part, 2, function % HSA_AMD) : NULL;
}

void hsa_wrap(void *tables, enum hsa_function function, void *wrapper, void *next) {
    void **entry = hsa_entry(tables, function), **kept = next;
    if (!entry || (*kept && *kept != *entry)) return;
    *kept = *entry;
    *entry = wrapper;
}

/* With its first queue the SDK makes 4,096 signals, which use up the driver's 4,096 events. HSA has to poll
 * any signal made later, and so spins on a core until the process ends. Some events are therefore held back
 * while the SDK takes its share, and handed over as queues come to need them. */
enum { SDK_SIGNALS = 4096, HELD = 512, FOR_THE_FIRST_QUEUE = 256, FOR_A_LATER_QUEUE = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t signals[HELD];
static size_t held;
static int (*destroy_signal)(uint64_t);
static int (*next_create_signal)(int64_t, uint32_t, const void *, uint64_t, uint64_t *);
static int (*next_create_queues)(uint64_t, void *, uint32_t);
static hsa_create_queue *next_create_queue;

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
                           uint32_t private_bytes, uint32_t group_bytes, hsa_queue **queue) {
    hand_over(FOR_A_LATER_QUEUE);
    return next_create_queue(agent, size, type, callback, data, private_bytes, group_bytes, queue);
}

static int on_create_queues(uint64_t agent, void *descriptions, uint32_t count) {
    hand_over((size_t)count * FOR_A_LATER_QUEUE);
    return next_create_queues(agent, descriptions, count);
}

/* The SDK makes its signals through its own copy of the table, which it is about to take. */
void hsa_before_wrapping(void *tables) {
    void **destroy = hsa_entry(tables, HSA_SIGNAL_DESTROY);
    if (!destroy || next_create_signal || !known_issue("event_exhaustion", "")) return;
    destroy_signal = *destroy;
    hsa_wrap(tables, HSA_AMD_SIGNAL_CREATE, on_create_signal, &next_create_signal);
    while (next_create_signal && held < HELD && !next_create_signal(0, 0, NULL, 0, &signals[held])) held++;
}

/* The SDK keeps HSA's agents for good, and aborts if HSA is shut down and started again. */
static int stay_up(void) { return 0; }

static int (*enable_copy_times)(bool);
static int (*get_pointer_info)(const void *, void *, void *, void *, void *);
static int (*get_agent_info)(uint64_t, int, void *);
static int (*run_on_handler_thread)(void (*)(void *), void *);

void hsa_started(void *tables) {
    static void *shut_down;
    if (known_issue("hsa_restart", "")) hsa_wrap(tables, HSA_SHUT_DOWN, stay_up, &shut_down);
    if (next_create_signal) {
        hsa_wrap(tables, HSA_QUEUE_CREATE, on_create_queue, &next_create_queue);
        hsa_wrap(tables, HSA_AMD_QUEUE_CREATE, on_create_queues, &next_create_queues);
    }
    doorbells_wrap(tables);
    void *hsa = library_in_use("libhsa-runtime64.so");
    if (!hsa) return;
    enable_copy_times = dlsym(hsa, "hsa_amd_profiling_async_copy_enable");
    get_pointer_info = dlsym(hsa, "hsa_amd_pointer_info");
    get_agent_info = dlsym(hsa, "hsa_agent_get_info");
    run_on_handler_thread = dlsym(hsa, "hsa_amd_async_function");
}

/* The SDK switches this on once, but roctracer and HIP's own profiling switch it off again. */
void hsa_time_copies(void) {
    if (enable_copy_times) enable_copy_times(true);
}

static void count_turn(void *turns) { ++*(_Atomic uint64_t *)turns; }

/* HSA runs every handler on one thread. Its second turn from now follows all handlers that are due. */
void hsa_await_handlers(void) {
    static _Atomic uint64_t asked, served;
    int64_t deadline = now_ns() + 5000000000;
    for (int turn = 0; turn < 2 && run_on_handler_thread; turn++) {
        if (run_on_handler_thread(count_turn, (void *)&served)) return;
        for (uint64_t own = ++asked; served < own && now_ns() < deadline;) sleep_ns(50 * 1000);
    }
}

int hsa_gpu_of_agent(uint64_t agent) {
    enum { DRIVER_NODE_ID = 0xA004 };
    uint32_t node;
    return get_agent_info && !get_agent_info(agent, DRIVER_NODE_ID, &node) ? gpu_of_node(node) : -1;
}

int hsa_gpu_holding(const void *address) {
    struct {
        uint32_t size, type;
        uint64_t unused[4], owner;
    } memory = {.size = sizeof memory};
    bool found = get_pointer_info && !get_pointer_info(address, &memory, NULL, NULL, NULL) && memory.type &&
                 memory.owner;
    return found ? hsa_gpu_of_agent(memory.owner) : -1;
}
