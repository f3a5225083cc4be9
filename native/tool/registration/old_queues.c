/* Showing the SDK the queues that HSA had before the tool joined.
 *
 * The SDK learns of a queue only by wrapping the function that makes it. So that function is called once more
 * for each old one, and beneath the SDK the tool answers with what exists. This needs the SDK's lighter way
 * of following queues, which leaves the queue itself as it is. */
#include "../internal.h"

#include <dlfcn.h>

enum { MAX_QUEUES = 1024, QUEUE_AGENT = 0 };

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const hsa_queue *) known[MAX_QUEUES];
static atomic_size_t used;
static _Thread_local hsa_queue *offered_queue;

static hsa_create_queue *hsa_create, *sdk_create;
static hsa_create_queues *hsa_create_many;
static int (*next_destroy_queue)(hsa_queue *);
static int (*get_queue_info)(const hsa_queue *, int, void *);
static void *hsa_add_write_index;

static bool is_known(const hsa_queue *queue) {
    for (size_t i = 0; i < used; i++)
        if (known[i] == queue) return true;
    return used == MAX_QUEUES;
}

static void remember(const hsa_queue *queue) {
    for (size_t i = 0; i < MAX_QUEUES; i++) {
        if (!atomic_compare_exchange_strong(&known[i], &(const hsa_queue *){NULL}, queue)) continue;
        for (size_t seen = used; seen <= i && !atomic_compare_exchange_weak(&used, &seen, i + 1);) continue;
        return;
    }
}

static int create_beneath(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                          uint32_t private_bytes, uint32_t group_bytes, hsa_queue **queue) {
    if (offered_queue) return *queue = offered_queue, 0;
    int status = hsa_create(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    if (!status) remember(*queue);
    return status;
}

/* Some of the queues may be made although it fails. */
static int create_many_beneath(uint64_t agent, hsa_queue_description *descriptions, uint32_t count) {
    int status = hsa_create_many(agent, descriptions, count);
    for (uint32_t i = 0; descriptions && i < count; i++)
        if (descriptions[i].queue) remember(descriptions[i].queue);
    return status;
}

void old_queues_before_wrapping(void *tables) {
    void **add = hsa_entry(tables, HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE);
    void *hsa = library_in_use("libhsa-runtime64.so");
    if (!add || !hsa || !(get_queue_info = dlsym(hsa, "hsa_amd_queue_get_info"))) return;
    hsa_add_write_index = *add;
    hsa_wrap(tables, HSA_QUEUE_CREATE, create_beneath, &hsa_create);
    hsa_wrap(tables, HSA_AMD_QUEUE_CREATE, create_many_beneath, &hsa_create_many);
    old_code_before_wrapping(tables);
}

/* A queue is met when a place in it is first asked for, and so before its next packet. That may be as HIP
 * drains it at exit, when the SDK is gone. */
static void adopt(hsa_queue *queue) {
    if (is_known(queue) || !attach_usable()) return;
    pthread_mutex_lock(&queue_lock);
    if (!is_known(queue)) {
        uint64_t agent;
        hsa_queue *same;
        offered_queue = queue;
        /* The SDK aborts on an agent that is not a GPU. */
        if (!get_queue_info(queue, QUEUE_AGENT, &agent) && hsa_gpu_of_agent(agent) >= 0)
            sdk_create(agent, queue->size, queue->type, NULL, NULL, UINT32_MAX, UINT32_MAX, &same);
        offered_queue = NULL;
        remember(queue);
    }
    pthread_mutex_unlock(&queue_lock);
}

#define ADDING(F)  \
    F(SCACQ_SCREL) \
    F(SCACQUIRE)   \
    F(RELAXED)     \
    F(SCRELEASE)
#define LOADING(F) \
    F(SCACQUIRE)   \
    F(RELAXED)
#define DEFINE_ADD(order)                                              \
    static uint64_t (*next_add_##order)(hsa_queue *, uint64_t);        \
    static uint64_t on_add_##order(hsa_queue *queue, uint64_t count) { \
        return adopt(queue), next_add_##order(queue, count);           \
    }
#define DEFINE_LOAD(order)                             \
    static uint64_t (*next_load_##order)(hsa_queue *); \
    static uint64_t on_load_##order(hsa_queue *queue) { return adopt(queue), next_load_##order(queue); }
#define WRAP_ADD(order) \
    hsa_wrap(tables, HSA_QUEUE_ADD_WRITE_INDEX_##order, on_add_##order, &next_add_##order);
#define WRAP_LOAD(order) \
    hsa_wrap(tables, HSA_QUEUE_LOAD_WRITE_INDEX_##order, on_load_##order, &next_load_##order);

ADDING(DEFINE_ADD)
LOADING(DEFINE_LOAD)

static int on_destroy_queue(hsa_queue *queue) {
    for (size_t i = 0; i < used; i++)
        if (known[i] == queue) known[i] = NULL;
    return next_destroy_queue(queue);
}

bool old_queues_start(void *tables) {
    if (!hsa_create || !old_code_can_be_offered()) return false;
    hsa_create_queue *create = *hsa_entry(tables, HSA_QUEUE_CREATE);
    bool is_light = *hsa_entry(tables, HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE) != hsa_add_write_index;
    if (!is_light || create == create_beneath) return false;
    bool first = !sdk_create;
    if (first) sdk_create = create;
    hsa_wrap(tables, HSA_QUEUE_DESTROY, on_destroy_queue, &next_destroy_queue);
    ADDING(WRAP_ADD)
    LOADING(WRAP_LOAD)
    if (first) old_code_offer(tables);
    return true;
}
