/* Code objects and their kernels. Each is announced once, perhaps long before the cell that uses it,
 * so they are remembered for the life of the process and written to a spool when it first needs them. */
#include "../internal.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LOAD = 1, KERNEL_SYMBOL = 2, STORED_IN_MEMORY = 2 };
enum { END_BYTES = 8 << 10, MOST_COPIED_BYTES = 128 << 20 };

typedef struct {
    uint64_t size;
    sdk_id id, agent, hsa_agent;
    const char *uri;
    uint64_t load_base, load_size, load_delta;
    uint32_t storage;
    const void *memory;
    uint64_t memory_size;
} sdk_code_object;

typedef struct {
    uint64_t size;
    sdk_id id, code_object;
    const char *name;
    uint64_t kernel_object;
    uint32_t argument_bytes, argument_alignment, lds_bytes, scratch_bytes, sgprs, vgprs, agprs;
} sdk_kernel_symbol;

typedef struct {
    char *uri;
    void *bytes;          /* our copy, if there is one */
    const char *original; /* which its owner may have freed */
    uint64_t byte_count, load_size, digest;
    int64_t time_ns;
    int gpu;
    uint32_t described_in, saved_in;
} code_object;

typedef struct {
    char *name;
    sdk_id code_object;
    uint32_t sgprs, vgprs, agprs, described_in;
} kernel;

/* The SDK numbers both from one upwards. */
typedef struct {
    void *items;
    size_t item_size, capacity;
} table;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static table code_objects = {.item_size = sizeof(code_object)}, kernels = {.item_size = sizeof(kernel)};
static bool keeping_bytes;
static atomic_bool any_loaded;
static _Atomic uint64_t copied_bytes;
static _Atomic uint32_t read_here; /* the capture that this process will itself decode */

static void *find(table *in, sdk_id id) {
    return id < in->capacity ? (char *)in->items + id * in->item_size : NULL;
}

static void *add(table *in, sdk_id id) {
    if (id >= in->capacity && id < UINT32_MAX) {
        size_t capacity = id * 2 + 64;
        char *items = realloc(in->items, capacity * in->item_size);
        if (!items) return NULL;
        memset(items + in->capacity * in->item_size, 0, (capacity - in->capacity) * in->item_size);
        in->items = items;
        in->capacity = capacity;
    }
    return find(in, id);
}

static code_object *describe_code_object(thread *self, sdk_id id) {
    code_object *known = find(&code_objects, id);
    if (!known || !known->uri) return NULL;
    if (known->described_in == self->capture) return known;
    known->described_in = self->capture;
    spool_text_fact(self, ROCNB_OF_CODE_OBJECT, id, "uri", known->uri);
    if (known->gpu >= 0) spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "device", (uint64_t)known->gpu);
    spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "bytes", known->load_size);
    spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "time_ns", (uint64_t)known->time_ns);
    if (known->original) {
        spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "image_bytes", known->byte_count);
        spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "image_address", (uintptr_t)known->original);
        spool_fact(self, ROCNB_OF_CODE_OBJECT, id, "image_digest", known->digest);
    }
    return known;
}

static bool is_small(const code_object *known) {
    return known->load_size <= ROCNB_SMALL_CODE_BYTES && known->byte_count <= ROCNB_SMALL_IMAGE_BYTES;
}

/* A library may hold hundreds of megabytes, so only its two ends count. */
static uint64_t end_bytes(const code_object *known) {
    return is_small(known) || known->byte_count < 2 * END_BYTES ? known->byte_count / 2 : END_BYTES;
}

static uint64_t digest_of(const code_object *known, const char *head, const char *tail) {
    uint64_t size = end_bytes(known);
    return (label_of(head, size).key ^ known->byte_count) * 31 + label_of(tail, size).key;
}

static void keep_image(code_object *known, const char *image, uint64_t size) {
    known->original = image;
    known->byte_count = size;
    known->digest = digest_of(known, image, image + size - end_bytes(known));
    /* Copied now, since code compiled at run time may be freed as soon as it is loaded. */
    bool is_brief = is_small(known) && known->uri && strncmp(known->uri, "file:", 5);
    bool wanted = keeping_bytes || (is_brief && (copied_bytes += size) <= MOST_COPIED_BYTES);
    if (wanted && (known->bytes = malloc(size))) memcpy(known->bytes, image, size);
}

static void on_load(const sdk_code_object *loaded) {
    any_loaded = true;
    environment_restore(true);
    markers_hook_legacy(WHILE_RUNNING);
    code_object known = {.uri = strdup(loaded->uri ? loaded->uri : ""),
                         .load_size = loaded->load_size,
                         .time_ns = now_ns(),
                         .gpu = gpu_of_agent(loaded->agent)};
    if (loaded->storage == STORED_IN_MEMORY && loaded->memory && !old_code_is_being_offered())
        keep_image(&known, loaded->memory, loaded->memory_size);
    thread *self = capture_enter();
    pthread_mutex_lock(&lock);
    code_object *place = add(&code_objects, loaded->id);
    if (place) *place = known;
    else free(known.uri), free(known.bytes);
    if (self) describe_code_object(self, loaded->id);
    pthread_mutex_unlock(&lock);
    if (self) spool_leave(self);
}

static void on_kernel(const sdk_kernel_symbol *symbol) {
    pthread_mutex_lock(&lock);
    kernel *place = symbol->name ? add(&kernels, symbol->id) : NULL;
    if (place)
        *place = (kernel){strdup(symbol->name), symbol->code_object, symbol->sgprs,
                          symbol->vgprs,        symbol->agprs,       0};
    pthread_mutex_unlock(&lock);
}

static void on_code_object(const sdk_record *record, uint64_t *note) {
    (void)note;
    if (record->phase != SDK_ENTER) return;
    if (record->operation == LOAD) on_load(record->payload);
    if (record->operation == KERNEL_SYMBOL) on_kernel(record->payload);
}

bool code_objects_configure(sdk_id context) {
    static const int32_t operations[] = {LOAD, KERNEL_SYMBOL};
    return sdk_trace(context, SDK_CODE_OBJECT, operations, LENGTH(operations), on_code_object);
}

void code_objects_keep_bytes(void) { keeping_bytes = true; }

void code_objects_read_here(uint32_t capture) { read_here = capture; }

bool code_objects_any_loaded(void) { return any_loaded; }

const char *kernel_name(sdk_id id) {
    pthread_mutex_lock(&lock);
    kernel *known = find(&kernels, id);
    const char *name = known ? known->name : NULL;
    pthread_mutex_unlock(&lock);
    return name;
}

static void write_beside_spool(thread *self, sdk_id id, code_object *known) {
    if (!known->bytes || known->saved_in == self->capture) return;
    known->saved_in = self->capture;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s.%llu", spool_path(self), (unsigned long long)id);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) return;
    if (write(descriptor, known->bytes, known->byte_count) != (ssize_t)known->byte_count) unlink(path);
    close(descriptor);
}

void kernel_describe(thread *self, sdk_id id) {
    pthread_mutex_lock(&lock);
    kernel *known = find(&kernels, id);
    if (known && known->name && known->described_in != self->capture) {
        known->described_in = self->capture;
        spool_text_fact(self, ROCNB_OF_KERNEL, id, "symbol", known->name);
        spool_fact(self, ROCNB_OF_KERNEL, id, "sgprs", known->sgprs);
        spool_fact(self, ROCNB_OF_KERNEL, id, "vgprs", known->vgprs);
        spool_fact(self, ROCNB_OF_KERNEL, id, "agprs", known->agprs);
        spool_fact(self, ROCNB_OF_KERNEL, id, "code_object", known->code_object);
        code_object *owner = describe_code_object(self, known->code_object);
        if (owner && read_here != self->capture && is_small(owner))
            write_beside_spool(self, known->code_object, owner);
    }
    pthread_mutex_unlock(&lock);
}

void code_object_save(thread *self, sdk_id id) {
    pthread_mutex_lock(&lock);
    code_object *known = describe_code_object(self, id);
    if (known) write_beside_spool(self, id, known);
    pthread_mutex_unlock(&lock);
}

/* Fails, where memcpy would crash, on memory that is no longer mapped. */
static bool read_original(void *to, const char *from, uint64_t size) {
    struct iovec local = {to, size}, remote = {(void *)(uintptr_t)from, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool is_as_loaded(const code_object *known) {
    uint64_t size = known->byte_count, half = end_bytes(known);
    char *ends = malloc(2 * half);
    bool same = ends && read_original(ends, known->original, half) &&
                read_original(ends + half, known->original + size - half, half) &&
                digest_of(known, ends, ends + half) == known->digest;
    free(ends);
    return same;
}

int rocnb_read_code_object(uint64_t id, uint64_t offset, uint64_t size, char *to) {
    pthread_mutex_lock(&lock);
    code_object *place = find(&code_objects, id), known = place ? *place : (code_object){0};
    pthread_mutex_unlock(&lock);
    if (!known.original || offset > known.byte_count || size > known.byte_count - offset) return false;
    if (known.bytes) return memcpy(to, (char *)known.bytes + offset, size), true;
    return read_original(to, known.original + offset, size) && is_as_loaded(&known);
}
