/* libhsa-runtime64: the functions that go through its tables. Rings hold only headers; hsa.c times the work.
 */
#include "hsa.h"

enum { MOST_RINGS = 1024 };

static struct ring {
    hsa_queue queue;
    uint64_t written, read, ends[RING_PACKETS]; /* of the work in each packet */
    bool is_intercepted;
} rings[MOST_RINGS];
static atomic_size_t ring_count;
static atomic_int free_events = DRIVER_EVENTS, polled_signals;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct core_api core;
static struct amd_api amd;
static struct executable *executables;

/* A signal's handle is odd if it has one of the driver's events, and otherwise HSA has to poll it. */
static int create_signal(int64_t value UNUSED, uint32_t count UNUSED, const void *consumers UNUSED,
                         uint64_t flags UNUSED, uint64_t *signal) {
    HOLD(mutex);
    *signal = 2 + !!free_events;
    free_events -= *signal & 1;
    return 0;
}

static int destroy_signal(uint64_t signal) {
    free_events += signal & 1;
    return 0;
}

EXPORT void hsa_watch_signal(uint64_t signal) { polled_signals += !(signal & 1); }

/* While there are any, the real HSA spins on a core. */
EXPORT int standin_polled_signals(void) { return polled_signals; }

static int create_queue(uint64_t agent, uint32_t size, uint32_t type UNUSED, void *callback UNUSED,
                        void *data UNUSED, uint32_t private_bytes UNUSED, uint32_t group_bytes UNUSED,
                        hsa_queue **queue) {
    struct ring *ring = &rings[ring_count++];
    ring->queue =
        (hsa_queue){.packets = calloc(size, 64), .doorbell = (uintptr_t)ring, .size = size, .agent = agent};
    ring->queue.priority = 1, ring->queue.cu_mask = UINT32_MAX;
    for (uint32_t i = 0; i < size; i++) ring->queue.packets[i].header = INVALID_PACKET;
    uint64_t signal;
    create_signal(0, 0, NULL, 0, &signal);
    hsa_watch_signal(signal);
    *queue = &ring->queue;
    return 0;
}

EXPORT int hsa_amd_queue_set_priority(hsa_queue *queue, uint32_t priority) {
    return queue->priority = priority, 0;
}

EXPORT int standin_queue_priority(hsa_queue *queue) { return (int)queue->priority; }

EXPORT int hsa_amd_queue_cu_set_mask(hsa_queue *queue, uint32_t bits, const uint32_t *mask) {
    return queue->cu_mask = bits ? *mask : UINT32_MAX, 0;
}

EXPORT int standin_queue_cu_mask(hsa_queue *queue) { return (int)queue->cu_mask; }

static int create_queues(uint64_t agent, struct queue_description *descriptions, uint32_t count) {
    for (struct queue_description *it = descriptions; it < descriptions + count; it++) {
        create_queue(agent, RING_PACKETS, 0, NULL, NULL, 0, 0, &it->queue);
        hsa_amd_queue_set_priority(it->queue, it->priority);
        hsa_amd_queue_cu_set_mask(it->queue, it->cu_mask_bits, it->cu_mask);
    }
    return 0;
}

static int destroy_queue(hsa_queue *queue UNUSED) { return 0; }

static uint64_t load_read_index(hsa_queue *queue) {
    HOLD(mutex);
    return ((struct ring *)queue)->read;
}

/* With STANDIN_FULL_RINGS, the GPU's own ring is full until the work of the last packet taken has ended. */
static void ring_doorbell(uint64_t doorbell, int64_t value UNUSED) {
    struct ring *ring = (struct ring *)doorbell;
    HOLD(mutex);
    bool is_full = setting("STANDIN_FULL_RINGS", 0) && ring->ends[(ring->read - 1) % RING_PACKETS] > now();
    if (ring->read == ring->written || (is_full && ring->written - ring->read < RING_PACKETS)) return;
    if (SDK_VERSION == 10100 && ring->is_intercepted &&
        ring->read / RING_PACKETS != (ring->written - 1) / RING_PACKETS)
        die("ROCr read past the end of an intercept queue's ring");
    while (ring->read < ring->written)
        ring->queue.packets[ring->read++ % RING_PACKETS].header = INVALID_PACKET;
}

static void intercept(hsa_queue *queue) { ((struct ring *)queue)->is_intercepted = true; }

static uint64_t add_write_index(hsa_queue *queue, uint64_t count UNUSED) {
    HOLD(mutex);
    return ((struct ring *)queue)->written;
}

static int freeze(struct executable *executable, const char *options UNUSED) {
    HOLD(mutex);
    for (struct executable *it = executables; it; it = it->next)
        if (it == executable) return 0x1012;
    executable->next = executables;
    executables = executable;
    return 0;
}

static int destroy_executable(struct executable *executable) {
    HOLD(mutex);
    struct executable **link = &executables;
    while (*link != executable) link = &(*link)->next;
    *link = executable->next;
    free(executable);
    return 0;
}

static int iterate_executables(int (*visit)(struct executable *, void *), void *data) {
    HOLD(mutex);
    for (struct executable *it = executables; it; it = it->next) visit(it, data);
    return 0;
}

/* Only where its image is, and its size. */
static int get_code_info(struct executable *executable, int attribute, uint64_t *value) {
    return *value = attribute == 5 ? (uintptr_t)executable->code->image : executable->code->image_size, 0;
}

static int get_extension_table(uint16_t extension, uint16_t major UNUSED, size_t bytes,
                               struct loader_api *loader) {
    if (extension != 0x201 || bytes < sizeof *loader) return 0x1001;
    *loader = (struct loader_api){.get_code_info = get_code_info, .iterate_executables = iterate_executables};
    return 0;
}

EXPORT int hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t bytes,
                                                struct loader_api *loader) {
    return core.get_extension_table(extension, major, bytes, loader);
}

/* Only whether it is frozen. */
EXPORT int hsa_executable_get_info(struct executable *executable UNUSED, int attribute, int *state) {
    return attribute == 2 ? *state = 1, 0 : 0x1001;
}

EXPORT int hsa_amd_queue_get_info(hsa_queue *queue, int attribute, uint64_t *agent) {
    return attribute ? 0x1001 : (*agent = queue->agent, 0);
}

/* Only for one that stays empty. */
EXPORT int hsa_executable_create_alt(int profile UNUSED, int rounding UNUSED, const char *options UNUSED,
                                     struct executable **executable) {
    return *executable = calloc(1, sizeof **executable), 0;
}

EXPORT int hsa_executable_freeze(struct executable *executable, const char *options) {
    return core.executable_freeze(executable, options);
}

EXPORT struct executable *gpu_load(struct code *code, int device) {
    struct executable *executable = malloc(sizeof *executable);
    *executable = (struct executable){code, device, NULL};
    core.executable_freeze(executable, NULL);
    return executable;
}

EXPORT void gpu_unload(struct executable *executable) { core.executable_destroy(executable); }

static int shut_down(void) { return hsa_went_down = true, 0; }

void hsa_fill_table(struct table *table) {
    uint32_t major = setting("STANDIN_HSA_TABLE_MAJOR", 2);
    uint32_t amd_bytes = SDK_VERSION >= 10302 ? sizeof amd : offsetof(struct amd_api, queue_create);
    core = (struct core_api){.version = {major, sizeof core},
                             .shut_down = shut_down,
                             .queue_create = create_queue,
                             .queue_destroy = destroy_queue,
                             .queue_load_read_index = load_read_index,
                             .queue_add_write_index = add_write_index,
                             .executable_destroy = destroy_executable,
                             .executable_freeze = freeze,
                             .get_extension_table = get_extension_table,
                             .signal_destroy = destroy_signal,
                             .signal_store_screlease = ring_doorbell};
    amd = (struct amd_api){.version = {major, setting("STANDIN_HSA_TABLE_BYTES", amd_bytes)},
                           .signal_create = create_signal,
                           .queue_create = create_queues};
    table->api = (struct hsa_api){{3, sizeof table->api, 0, 0}, &core, &amd};
    table->watch_signal = hsa_watch_signal;
    table->intercept = intercept;
}

hsa_queue *ring_create(int device) {
    hsa_queue *queue;
    core.queue_create(LOGICAL_NODE(device), RING_PACKETS, 0, NULL, NULL, 0, 0, &queue);
    return queue;
}

/* HIP writes a packet, and rings unless the packet is in the middle of a graph's batch. */
void ring_write(hsa_queue *queue, uint64_t end, bool rings_doorbell) {
    struct ring *ring = (struct ring *)queue;
    pthread_mutex_lock(&mutex);
    ring->ends[ring->written % RING_PACKETS] = end;
    queue->packets[ring->written++ % RING_PACKETS].header = DISPATCH_PACKET;
    pthread_mutex_unlock(&mutex);
    if (rings_doorbell) core.signal_store_screlease(queue->doorbell, 0);
}

EXPORT int hsa_shut_down(void) { return core.shut_down(); }

EXPORT int hsa_amd_queue_create(uint64_t agent, void *descriptions, uint32_t count) {
    return amd.queue_create(agent, descriptions, count);
}

/* The names of the tables' functions that are no longer HSA's own. */
EXPORT const char *standin_replaced_functions(void) {
    static char names[256];
#define NAME_IF_REPLACED(table, name, own) table.name == own ? "" : #table "." #name " "
    snprintf(names, sizeof names, "%s%s%s%s", NAME_IF_REPLACED(core, shut_down, shut_down),
             NAME_IF_REPLACED(core, signal_store_screlease, ring_doorbell),
             NAME_IF_REPLACED(amd, signal_create, create_signal),
             NAME_IF_REPLACED(amd, queue_create, create_queues));
    return names;
}

/* An agent's handle is its logical node, as in sdk/agents.c. */
EXPORT int hsa_agent_get_info(uint64_t agent, int attribute, uint32_t *node) {
    return attribute == 0xA004 ? *node = agent, 0 : 0x1001;
}

EXPORT int (*hsa_device_of)(const void *address);

EXPORT int hsa_amd_pointer_info(const void *address, uint32_t *info, void *allocate UNUSED,
                                void *count UNUSED, void *agents UNUSED) {
    int device = hsa_device_of ? hsa_device_of(address) : HOST;
    if (info[0] < 48) return 0x1001;
    info[1] = device != HOST;
    memcpy(&info[10], &(uint64_t){device == HOST ? 0 : LOGICAL_NODE(device)}, sizeof(uint64_t));
    return 0;
}
