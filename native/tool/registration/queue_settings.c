/* Keeping a stream's priority and CU mask. From 1.4 the SDK swaps each queue that is made from a description
 * for an intercept queue that has neither. */
#include "../internal.h"

#include <dlfcn.h>

enum { COMPUTE_ENGINE = 0, NORMAL_PRIORITY = 1 };

static hsa_create_queues *next_create;
static int (*set_priority)(hsa_queue *, uint32_t);
static int (*set_cu_mask)(const hsa_queue *, uint32_t, const uint32_t *);

static int on_create(uint64_t agent, hsa_queue_description *descriptions, uint32_t count) {
    int status = next_create(agent, descriptions, count);
    for (uint32_t i = 0; descriptions && i < count; i++) {
        const hsa_queue_description *made = &descriptions[i];
        if (!made->queue || made->engine != COMPUTE_ENGINE) continue;
        if (made->priority != NORMAL_PRIORITY) set_priority(made->queue, made->priority);
        if (made->cu_mask_bits) set_cu_mask(made->queue, made->cu_mask_bits, made->cu_mask);
    }
    return status;
}

void queue_settings_wrap(void *tables) {
    void *hsa = library_in_use("libhsa-runtime64.so");
    if (!hsa || !known_issue("queue_settings", "")) return;
    set_priority = dlsym(hsa, "hsa_amd_queue_set_priority");
    set_cu_mask = dlsym(hsa, "hsa_amd_queue_cu_set_mask");
    if (set_priority && set_cu_mask) hsa_wrap(tables, HSA_AMD_QUEUE_CREATE, on_create, &next_create);
}
