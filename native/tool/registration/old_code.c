/* The code that HSA had loaded before a tool joined. The SDK is shown it as it is shown old queues. */
#include "../internal.h"

#include <dlfcn.h>

enum { AMD_LOADER = 0x201, EXECUTABLE_STATE = 2, FROZEN = 1, FULL_PROFILE = 1 };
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

static pthread_mutex_t code_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool offering_code;
static executables kept_loaded;

static int (*hsa_freeze)(uint64_t, const char *);
static int (*next_destroy_code)(uint64_t);
static int (*hsa_get_extension)(uint16_t, uint16_t, size_t, void *);
static int (*hsa_get_code_info)(uint64_t, int, void *);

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

void old_code_before_wrapping(void *tables) {
    hsa_wrap(tables, HSA_EXECUTABLE_FREEZE, freeze_beneath, &hsa_freeze);
    hsa_wrap(tables, HSA_GET_MAJOR_EXTENSION_TABLE, get_extension_beneath, &hsa_get_extension);
}

bool old_code_can_be_offered(void) { return hsa_freeze && hsa_get_code_info; }

static int on_destroy_code(uint64_t executable) {
    pthread_mutex_lock(&code_lock);
    bool keep = false;
    for (size_t i = 0; i < kept_loaded.count; i++) keep |= kept_loaded.handles[i] == executable;
    int status = keep ? 0 : next_destroy_code(executable);
    pthread_mutex_unlock(&code_lock);
    return status;
}

void old_code_offer(void *tables) {
    int (*sdk_freeze)(uint64_t, const char *) = *hsa_entry(tables, HSA_EXECUTABLE_FREEZE);
    hsa_wrap(tables, HSA_EXECUTABLE_DESTROY, on_destroy_code, &next_destroy_code);
    executables found;
    pthread_mutex_lock(&code_lock);
    list_executables(&found);
    offering_code = true;
    for (size_t i = 0; i < found.count; i++) sdk_freeze(found.handles[i], NULL);
    offering_code = false;
    pthread_mutex_unlock(&code_lock);
    free(found.handles);
}

/* At any load, the SDK announces the code that nobody has heard of, and notes who listens now. */
void old_code_announce(void) {
    void *hsa = library_in_use("libhsa-runtime64.so");
    int (*create)(int, int, const char *, uint64_t *) = hsa ? dlsym(hsa, "hsa_executable_create_alt") : NULL;
    int (*freeze)(uint64_t, const char *) = hsa ? dlsym(hsa, "hsa_executable_freeze") : NULL;
    uint64_t empty;
    offering_code = true;
    if (create && freeze && !create(FULL_PROFILE, 0, NULL, &empty)) freeze(empty, NULL);
    offering_code = false;
}

void old_code_keep_loaded(void *tables) {
    pthread_mutex_lock(&code_lock);
    free(kept_loaded.handles);
    list_executables(&kept_loaded);
    pthread_mutex_unlock(&code_lock);
    hsa_wrap(tables, HSA_EXECUTABLE_DESTROY, on_destroy_code, &next_destroy_code);
}

bool old_code_is_being_offered(void) { return offering_code; }
