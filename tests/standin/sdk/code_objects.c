/* Announcements of code objects and their kernels. */
#include <inttypes.h>
#include <sys/queue.h>

#include "sdk.h"

struct loaded {
    struct code *code;
    int device;
    uint64_t image, image_size, heard_by;
    LIST_ENTRY(loaded) link;
};

static LIST_HEAD(, loaded) all_loaded;
static uint64_t listening; /* at the last load that anybody heard, a bit for each context */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void announce(const struct loaded *loaded, int phase) {
    struct code *code = loaded->code;
    int device = loaded->device;
    struct audience audience;
    if (!gather(&audience, CALLBACK_TRACING_CODE_OBJECT, ANY_OPERATION)) return;
    uint64_t id = code->traced_id[device], base = 0x7e0000000000 + (id << 24);
    char uri[96];
    snprintf(uri, sizeof uri, "memory://%d#offset=0x%" PRIxPTR "&size=%zu", getpid(), (uintptr_t)code->image,
             code->image_size);
    code_object_data object = {.size = sizeof object,
                               .code_object_id = id,
                               .agent_id = AGENT_OF(device),
                               .uri = uri,
                               .load_base = base,
                               .load_size = code->load_size,
                               .load_delta = base,
                               .storage_type = CODE_OBJECT_STORAGE_TYPE_MEMORY,
                               .memory_base = loaded->image,
                               .memory_size = loaded->image_size};
    if (phase == CALLBACK_PHASE_LOAD) call_back(&audience, CODE_OBJECT_LOAD, phase, &object);
    for (struct kernel *it = code->kernels; it < code->kernels + code->kernel_count; it++) {
        symbol_data symbol = {.size = sizeof symbol,
                              .kernel_id = it->traced_id[device],
                              .code_object_id = id,
                              .kernel_name = it->name,
                              .kernel_object = base + it->descriptor,
                              .kernarg_segment_size = it->kernarg,
                              .group_segment_size = it->lds,
                              .private_segment_size = it->scratch,
                              .sgpr_count = it->sgprs,
                              .arch_vgpr_count = it->vgprs,
                              .accum_vgpr_count = it->agprs,
                              .kernel_code_entry_byte_offset = it->entry - it->descriptor,
                              .kernel_address = base + it->entry};
        call_back(&audience, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, phase, &symbol);
    }
    if (phase == CALLBACK_PHASE_UNLOAD) call_back(&audience, CODE_OBJECT_LOAD, phase, &object);
}

static void announce_unheard(void) {
    struct audience audience;
    if (!gather(&audience, CALLBACK_TRACING_CODE_OBJECT, ANY_OPERATION)) return;
    listening = 0;
    for (int i = 0; i < audience.size; i++) listening |= 1ull << audience.listeners[i].context->id % 64;
    struct loaded *it;
    LIST_FOREACH(it, &all_loaded, link)
        if (!it->heard_by) it->heard_by = listening, announce(it, CALLBACK_PHASE_LOAD);
}

void empty_load_hook(void) {
    HOLD(mutex);
    announce_unheard();
}

void load_hook(struct code *code, int device, uint64_t image, uint64_t image_size) {
    static uint64_t last_object, last_kernel;
    struct loaded *new = malloc(sizeof *new);
    *new = (struct loaded){.code = code, .device = device, .image = image, .image_size = image_size};
    HOLD(mutex);
    LIST_INSERT_HEAD(&all_loaded, new, link);
    code->traced_id[device] = ++last_object;
    for (size_t i = 0; i < code->kernel_count; i++) code->kernels[i].traced_id[device] = ++last_kernel;
    note_code_load(device);
    announce_unheard();
}

static void unload(struct loaded *loaded) {
    if (loaded->heard_by && listening & ~loaded->heard_by)
        die("code was unloaded before a tool that did not hear of its load");
    announce(loaded, CALLBACK_PHASE_UNLOAD);
    LIST_REMOVE(loaded, link);
    free(loaded);
}

void unload_hook(struct code *code, int device) {
    struct loaded *it;
    HOLD(mutex);
    LIST_FOREACH(it, &all_loaded, link)
        if (it->code == code && it->device == device) return unload(it);
}

void unload_everything(void) {
    HOLD(mutex);
    while (!LIST_EMPTY(&all_loaded)) unload(LIST_FIRST(&all_loaded));
}
