/* Keeping the packets of an intercept queue from piling up.
 *
 * ROCr 7.2 hands all of a ring's waiting packets to the SDK as one array, and corrupts memory if they wrap
 * around its end. Several wait at once only when HIP writes a graph's packets in batches, or when the GPU's
 * own ring is full. So HIP is told to ring for each packet, and waits there while the GPU's ring is full, as
 * it would with no profiler. */
#include "../internal.h"

enum { MAX_QUEUES = 1024, INVALID_PACKET = 1, RETRY_NS = 50 * 1000 };

/* A kernel may be waiting for this very thread. One more packet a second does not make a pile. */
static const int64_t PATIENCE_NS = 1000000000;

static struct {
    _Atomic(hsa_queue *) queue;
    _Atomic uint64_t doorbell;
} known[MAX_QUEUES];
static atomic_size_t used;

static hsa_create_queue *next_create;
static int (*next_destroy)(hsa_queue *);
static void (*next_store)(uint64_t signal, int64_t value);
static uint64_t (*read_index)(const hsa_queue *);

static int on_create(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                     uint32_t private_bytes, uint32_t group_bytes, hsa_queue **queue) {
    int status = next_create(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    for (size_t i = 0; !status && i < MAX_QUEUES; i++) {
        if (!atomic_compare_exchange_strong(&known[i].queue, &(hsa_queue *){NULL}, *queue)) continue;
        known[i].doorbell = (*queue)->doorbell;
        for (size_t seen = used; seen <= i && !atomic_compare_exchange_weak(&used, &seen, i + 1);) continue;
        break;
    }
    return status;
}

static int on_destroy(hsa_queue *queue) {
    for (size_t i = 0; i < used; i++) {
        if (known[i].queue != queue) continue;
        known[i].doorbell = 0;
        known[i].queue = NULL;
    }
    return next_destroy(queue);
}

static bool has_waiting_packet(const hsa_queue *queue) {
    return queue->ring[read_index(queue) % queue->size].type != INVALID_PACKET;
}

static void on_store(uint64_t signal, int64_t value) {
    next_store(signal, value);
    const hsa_queue *queue = NULL;
    for (size_t i = 0; i < used && !queue; i++)
        if (known[i].doorbell == signal) queue = known[i].queue;
    if (!queue || !has_waiting_packet(queue)) return;
    /* Ringing again retries here, and so does not depend on ROCr's own thread being free to. */
    for (int64_t deadline = now_ns() + PATIENCE_NS; has_waiting_packet(queue) && now_ns() < deadline;) {
        sleep_ns(RETRY_NS);
        next_store(signal, value);
    }
}

/* On an ordinary queue, packets wait for the GPU itself. */
static bool makes_intercept_queues(void) {
    const char *chosen = getenv("ROCPROFILER_QUEUE_INTERPOSITION");
    return attach_usable() && (sdk.version < SDK_1_3_2 || (chosen && !strcmp(chosen, "0")));
}

void doorbells_hip_starting(void) {
    if (known_issue("ring_wrap", "") && makes_intercept_queues())
        environment_borrow("DEBUG_HIP_GRAPH_BATCH_SIZE", "1");
}

void doorbells_wrap(void *tables) {
    void **read = hsa_entry(tables, HSA_QUEUE_LOAD_READ_INDEX);
    if (!read || !known_issue("ring_wrap", "") || !makes_intercept_queues()) return;
    read_index = *read;
    hsa_wrap(tables, HSA_QUEUE_CREATE, on_create, &next_create);
    hsa_wrap(tables, HSA_QUEUE_DESTROY, on_destroy, &next_destroy);
    hsa_wrap(tables, HSA_SIGNAL_STORE_SCRELEASE, on_store, &next_store);
}
