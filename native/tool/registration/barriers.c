/* Keeping the SDK's lighter way of following queues from deadlocking the GPU.
 *
 * It holds a kernel's own completion signal back until one of a few threads has seen the kernel end. Those
 * threads take the newest kernels first, so all of them may be waiting for kernels behind a barrier that
 * needs that very signal. A graph that forks is enough. So such a barrier is submitted only once it is met.
 */
#include "../internal.h"

enum { VENDOR = 0, BARRIER_AND = 3, BARRIER_OR = 5, BARRIER_VALUE_FORMAT = 2, MAX_HELD = 256 };

/* The kernel may itself be waiting for this thread. */
static const int64_t PATIENCE_NS = 10ll * 1000 * 1000 * 1000;

static _Atomic uint64_t held[MAX_HELD];
static atomic_size_t held_count;
static _Thread_local struct {
    const hsa_queue *queue;
    uint64_t doorbell, first;
} written;

static uint64_t (*next_add)(hsa_queue *, uint64_t);
static void (*next_store)(uint64_t signal, int64_t value);
static int64_t (*load_signal)(uint64_t);

static uint64_t on_add(hsa_queue *queue, uint64_t count) {
    uint64_t index = next_add(queue, count);
    written.queue = queue, written.doorbell = queue->doorbell, written.first = index;
    return index;
}

static size_t dependency_count(const hsa_packet *packet) {
    if (packet->type == BARRIER_AND || packet->type == BARRIER_OR) return LENGTH(packet->dependencies);
    return packet->type == VENDOR && packet->format == BARRIER_VALUE_FORMAT;
}

static bool is_held(uint64_t signal) {
    for (size_t i = 0; signal && i < MAX_HELD; i++)
        if (held[i] == signal) return true;
    return false;
}

static void forget(uint64_t signal) {
    for (size_t i = 0; signal && i < MAX_HELD; i++)
        if (held[i] == signal) atomic_compare_exchange_strong(&held[i], &(uint64_t){signal}, 0);
}

static void count_wait(void) {
    thread *self = capture_enter();
    if (!self) return;
    __atomic_add_fetch(&spool_header(self)->barrier_waits, 1, __ATOMIC_RELAXED);
    spool_leave(self);
}

static void await_dependencies(const hsa_packet *packet) {
    for (size_t i = 0; i < dependency_count(packet); i++) {
        uint64_t signal = packet->dependencies[i];
        if (!is_held(signal)) continue;
        if (load_signal(signal) > 0) count_wait();
        for (int64_t deadline = now_ns() + PATIENCE_NS; load_signal(signal) > 0 && now_ns() < deadline;)
            sleep_ns(20 * 1000);
        forget(signal);
    }
}

static void on_store(uint64_t signal, int64_t value) {
    const hsa_queue *queue = written.queue;
    if (queue && signal == written.doorbell) {
        uint64_t first = written.first, end = written.first = (uint64_t)value + 1;
        if (!attach_is_tracing() || end - first > queue->size) first = end;
        for (uint64_t i = first; i < end; i++) await_dependencies(&queue->ring[i % queue->size]);
        for (uint64_t i = first; i < end; i++) {
            const hsa_packet *packet = &queue->ring[i % queue->size];
            /* HIP uses a signal again, and the SDK does not hold a barrier's. */
            if (dependency_count(packet)) forget(packet->completion);
            else if (packet->completion) held[held_count++ % MAX_HELD] = packet->completion;
        }
    }
    next_store(signal, value);
}

void barriers_wrap(void *tables) {
    void **load = hsa_entry(tables, HSA_SIGNAL_LOAD_SCACQUIRE);
    if (!load || !known_issue("barrier_deadlock", "")) return;
    load_signal = *load;
    hsa_wrap(tables, HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE, on_add, &next_add);
    hsa_wrap(tables, HSA_SIGNAL_STORE_SCRELEASE, on_store, &next_store);
}
