/* The SDK's wrappers of HSA's functions, which work from its own copy of HSA's tables. */
#include "sdk.h"

static struct core_api core;
static struct amd_api amd;
static struct loader_api loader;

/* From 1.2.3 the first queue brings a pool of signals. Each queue then has one that HSA waits on. */
static int create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                        uint32_t private_bytes, uint32_t group_bytes, hsa_queue **queue) {
    static atomic_flag has_pool = ATOMIC_FLAG_INIT;
    uint64_t signal;
    int status = core.queue_create(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    (*queue)->is_followed = true;
    if (!has_light_queues) hsa->intercept(*queue);
    if (SDK_VERSION >= 10203 && !atomic_flag_test_and_set(&has_pool))
        for (int i = 0; i < DRIVER_EVENTS; i++) amd.signal_create(0, 0, NULL, 0, &signal);
    amd.signal_create(0, 0, NULL, 0, &signal);
    hsa->watch_signal(signal);
    return status;
}

static int create_queues(uint64_t agent, struct queue_description *descriptions, uint32_t count) {
    int status = amd.queue_create(agent, descriptions, count);
    for (uint32_t i = 0; i < count && !has_light_queues; i++)
        create_queue(agent, RING_PACKETS, 0, NULL, NULL, 0, 0, &descriptions[i].queue);
    return status;
}

static uint64_t add_write_index(hsa_queue *queue, uint64_t count) {
    return core.queue_add_write_index(queue, count);
}

static int freeze(struct executable *executable, const char *options) {
    int status = core.executable_freeze(executable, options);
    if (status) return status;
    if (!executable->code) return empty_load_hook(), 0;
    uint64_t image, bytes;
    loader.get_code_info(executable, 5, &image);
    loader.get_code_info(executable, 6, &bytes);
    load_hook(executable->code, executable->device, image, bytes);
    return 0;
}

static int destroy_executable(struct executable *executable) {
    unload_hook(executable->code, executable->device);
    return core.executable_destroy(executable);
}

/* When a later tool joins, the tables are put back as they first came, without anybody's wrappers. */
void wrap_hsa(struct hsa_api *api) {
    if (core.queue_create) *api->core = core, *api->amd = amd;
    core = *api->core;
    amd = *api->amd;
    core.get_extension_table(0x201, 1, sizeof loader, &loader);
    api->core->queue_create = create_queue;
    if (SDK_VERSION / 100 == 104) api->amd->queue_create = create_queues;
    api->core->executable_freeze = freeze;
    api->core->executable_destroy = destroy_executable;
    if (has_light_queues) api->core->queue_add_write_index = add_write_index;
}
