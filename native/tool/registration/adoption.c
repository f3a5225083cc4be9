/* Showing the SDK the queues and the code that HSA had before the tool joined.
 *
 * The SDK learns of a queue or an executable only by wrapping the function that makes it. So that function is
 * called once more for each old one, and beneath the SDK the tool answers with what exists. This needs the
 * SDK's lighter way of following queues, which leaves the queue itself as it is. */
#include "../internal.h"

#include <dlfcn.h>

enum { MAX_QUEUES = 1024, AMD_LOADER = 0x201, QUEUE_AGENT = 0, EXECUTABLE_STATE = 2, FROZEN = 1 };
enum { IMAGE_ADDRESS = 5, IMAGE_BYTES = 6 };

typedef struct {
    void *first[4];
    int (*get_code_info)(uint64_t, int, void *);
    void *create_reader;
    int (*iterate)(int (*)(uint64_t, void *), void *);
} loader_table;

typedef struct {
    uint64_t *handles;
    size_t count;
    int (*get_info)(uint64_t, int, void *);
} executables;

typedef struct {
    uint8_t before[32];
    hsa_queue *queue;
    uint8_t after[56];
} queue_description;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, code_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const hsa_queue *) known[MAX_QUEUES];
static atomic_size_t used;
static _Thread_local hsa_queue *offered_queue;
static _Thread_local bool offering_code;

static hsa_create_queue *hsa_create, *sdk_create;
static int (*hsa_create_many)(uint64_t, queue_description *, uint32_t);
static int (*hsa_freeze)(uint64_t, const char *), (*sdk_freeze)(uint64_t, const char *);
static int (*next_destroy_queue)(hsa_queue *), (*next_destroy_code)(uint64_t);
static int (*get_queue_info)(const hsa_queue *, int, void *);
static int (*hsa_get_extension)(uint16_t, uint16_t, size_t, void *);
static int (*hsa_get_code_info)(uint64_t, int, void *);
static void *hsa_add_write_index;

static int collect(uint64_t handle, void *argument) {
    executables *found = argument;
    int state;
    if (found->get_info(handle, EXECUTABLE_STATE, &state) || state != FROZEN) return 0;
    uint64_t *handles = realloc(found->handles, (found->count + 1) * sizeof handle);
    if (handles) (found->handles = handles)[found->count++] = handle;
    return 0;
}

static bool list_executables(executables *found) {
    loader_table loader = {0};
    void *hsa = library_in_use("libhsa-runtime64.so");
    int (*get_table)(uint16_t, uint16_t, size_t, void *) =
        hsa ? dlsym(hsa, "hsa_system_get_major_extension_table") : NULL;
    *found = (executables){.get_info = hsa ? dlsym(hsa, "hsa_executable_get_info") : NULL};
    return get_table && found->get_info && !get_table(AMD_LOADER, 1, sizeof loader, &loader) &&
           loader.iterate && !loader.iterate(collect, found);
}

/* HSA cannot list its queues, but HIP loads kernels of its own with its first one. */
int rocnb_queues_may_exist(void) {
    executables found;
    bool listed = list_executables(&found);
    free(found.handles);
    return !listed || found.count;
}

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
static int create_many_beneath(uint64_t agent, queue_description *descriptions, uint32_t count) {
    int status = hsa_create_many(agent, descriptions, count);
    for (uint32_t i = 0; descriptions && i < count; i++)
        if (descriptions[i].queue) remember(descriptions[i].queue);
    return status;
}

static int freeze_beneath(uint64_t executable, const char *options) {
    return offering_code ? 0 : hsa_freeze(executable, options);
}

/* The SDK parses the image that code was loaded from, which its owner may have freed long ago. */
static int get_code_info_beneath(uint64_t code, int attribute, void *value) {
    static const char no_image[64];
    if (!offering_code || (attribute != IMAGE_ADDRESS && attribute != IMAGE_BYTES))
        return hsa_get_code_info(code, attribute, value);
    *(uint64_t *)value = attribute == IMAGE_ADDRESS ? (uintptr_t)no_image : sizeof no_image;
    return 0;
}

static int get_extension_beneath(uint16_t extension, uint16_t major, size_t bytes, void *table) {
    int status = hsa_get_extension(extension, major, bytes, table);
    loader_table *loader = table;
    if (!status && extension == AMD_LOADER && bytes >= offsetof(loader_table, create_reader)) {
        hsa_get_code_info = loader->get_code_info;
        loader->get_code_info = get_code_info_beneath;
    }
    return status;
}

void adoption_before_wrapping(void *tables) {
    void **add = hsa_entry(tables, HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE);
    void *hsa = library_in_use("libhsa-runtime64.so");
    if (!add || !hsa || !(get_queue_info = dlsym(hsa, "hsa_amd_queue_get_info"))) return;
    hsa_add_write_index = *add;
    hsa_wrap(tables, HSA_QUEUE_CREATE, create_beneath, &hsa_create);
    hsa_wrap(tables, HSA_AMD_QUEUE_CREATE, create_many_beneath, &hsa_create_many);
    hsa_wrap(tables, HSA_EXECUTABLE_FREEZE, freeze_beneath, &hsa_freeze);
    hsa_wrap(tables, HSA_GET_MAJOR_EXTENSION_TABLE, get_extension_beneath, &hsa_get_extension);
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

static int on_destroy_code(uint64_t executable) {
    pthread_mutex_lock(&code_lock);
    int status = next_destroy_code(executable);
    pthread_mutex_unlock(&code_lock);
    return status;
}

static void offer_code(void) {
    executables found;
    pthread_mutex_lock(&code_lock);
    list_executables(&found);
    offering_code = true;
    for (size_t i = 0; i < found.count; i++) sdk_freeze(found.handles[i], NULL);
    offering_code = false;
    pthread_mutex_unlock(&code_lock);
    free(found.handles);
}

bool adoption_is_offering_code(void) { return offering_code; }

bool adoption_start(void *tables) {
    if (!hsa_create || !hsa_freeze || !hsa_get_code_info) return false;
    hsa_create_queue *create = *hsa_entry(tables, HSA_QUEUE_CREATE);
    bool is_light = *hsa_entry(tables, HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE) != hsa_add_write_index;
    if (!is_light || create == create_beneath) return false;
    bool first = !sdk_create;
    if (first) sdk_create = create, sdk_freeze = *hsa_entry(tables, HSA_EXECUTABLE_FREEZE);
    hsa_wrap(tables, HSA_QUEUE_DESTROY, on_destroy_queue, &next_destroy_queue);
    ADDING(WRAP_ADD)
    LOADING(WRAP_LOAD)
    if (first) {
        hsa_wrap(tables, HSA_EXECUTABLE_DESTROY, on_destroy_code, &next_destroy_code);
        offer_code();
    }
    return true;
}
