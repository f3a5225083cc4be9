/* Shared by the parts of the stand-in librocprofiler-sdk. */
#pragma once
#include "table.h"

enum { MOST_CONTEXTS = 32, MOST_OPERATIONS = 1024, FIRST_CONTEXT = 7000, FIRST_AGENT = 40000 };

typedef void tracing_callback(callback_record, uint64_t *own, void *data);
typedef int request_callback(uint64_t thread, uint64_t context, int kind, int operation, uint64_t internal,
                             uint64_t *external, void *data);
typedef void counting_callback(counting_data, uint64_t *config, uint64_t *own, void *data);
typedef void counted_callback(counting_data, counter_record *, size_t, uint64_t own, void *data);

struct buffer;

struct service {
    bool is_selective, operations[MOST_OPERATIONS];
    tracing_callback *callback;
    void *data;
};

struct context {
    uint64_t id;
    atomic_bool is_active;
    struct service callbacks[CALLBACK_TRACING_LAST];
    request_callback *request;
    void *request_data;
    uint64_t requested_kinds;
    counting_callback *_Atomic choose_counters;
    counted_callback *take_counters;
    void *choose_data, *take_data;
    bool counts_nothing, samples;
};

/* One event, and the contexts that were active when it began: they get all of it, even once stopped. */
struct audience {
    int kind, size;
    uint64_t thread, internal;
    struct listener {
        struct context *context;
        uint64_t external, own;
    } listeners[8];
};

struct dispatch {
    struct audience audience;
    dispatch_info info;
    bool is_lost;
    struct listener *counting;
    uint64_t waves, config, counting_own;
};

/* registration.c */
extern atomic_int initialized, finalized;
extern struct table *_Atomic hsa;
extern atomic_bool has_light_queues;
extern bool logs_warnings;
int injected_failure(const char *function);
void path_beside_sdk(char path[static 4096], const char *name);
#define MAY_FAIL() \
    for (int status_ = injected_failure(__func__); status_;) return status_
#define ONLY_IN_INITIALIZE() \
    if (initialized != -1) return STATUS_ERROR_CONFIGURATION_LOCKED

/* context.c */
extern struct context contexts[MOST_CONTEXTS];
extern atomic_int context_count;
#define EACH_CONTEXT(it) for (struct context *it = contexts; it < contexts + context_count; it++)
struct context *find_context(uint64_t id);
void wait_for_switches(void);
uint64_t external_id(struct context *context, int request_kind, int operation, uint64_t internal);

/* queues.c */
void wrap_hsa(struct hsa_api *api);

/* buffer.c */
struct buffer *find_buffer(uint64_t id);
bool belongs_to(const struct buffer *buffer, const struct context *context);
void emplace(struct buffer *buffer, int category, int kind, const void *record, size_t size);

/* audience.c */
enum { ANY_OPERATION = -1 };
extern __thread uint64_t open_correlation;
bool gather(struct audience *audience, int kind, int operation);
struct listener *admit(struct audience *audience, struct context *context);
void correlate(struct audience *audience, uint64_t internal, int request_kind, int operation);
void call_back(struct audience *audience, int operation, int phase, const void *payload);

/* calls.c, work.c, code_objects.c */
void enter_hook(struct call *), leave_hook(struct call *);
void enqueue_hook(struct work *), scheduled_hook(struct work *), complete_hook(struct work *);
void allocate_hook(int operation, int device, void *address, size_t bytes);
void load_hook(struct code *, int device, uint64_t image, uint64_t image_size);
void unload_hook(struct code *, int device), unload_everything(void), empty_load_hook(void);

/* agents.c: the hidden GPU comes first, so that no GPU's position is its HIP number. */
#define AGENT_OF(device) ((device) == HOST ? FIRST_AGENT : FIRST_AGENT + 2u + (device))
#define DEVICE_OF(agent_id) ((int)((agent_id) - AGENT_OF(0)))
bool is_gpu(uint64_t agent_id);
bool is_gfx(const char *prefix);
unsigned wave_size(void);

/* counters.c, sampling.c */
void choose_counters(struct dispatch *), deliver_counters(struct dispatch *, const struct work *);
void note_code_load(int device), start_sampling(struct context *), stop_sampling(struct context *);
void take_samples(struct dispatch *, const struct work *);
int drain_samples(struct buffer *);
