/* What the tool library's files share. Nothing here may run Python code or wait for the GIL. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ranges.h"
#include "sdk.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

#pragma GCC visibility push(default)
#include "../../rocnb/recording/sdk/tool.h"
#pragma GCC visibility pop

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t now_ns(void) { return clock_ns(CLOCK_BOOTTIME); /* the SDK's clock */ }

static inline void sleep_ns(long duration) { nanosleep(&(struct timespec){.tv_nsec = duration}, NULL); }

static inline label label_from(const char *text) {
    return text ? label_of(text, strlen(text)) : label_of("", 0);
}

/* threads.c */

typedef struct {
    const void *owner;
    record_handle recorded;
    bool borrowed, forwarded;
} open_range;

typedef struct thread {
    atomic_flag busy; /* held while it touches the spool, so that closing can wait for it */
    uint32_t id;
    uint32_t capture; /* the one to which the next four fields belong */
    uint32_t next_slot, end_slot, chunk_slots;
    uint64_t stored_texts[256];
    open_range *ranges;
    size_t range_count, range_capacity;
    bool forwarding;    /* inside a roctx call of our own, which is already recorded */
    record_handle call; /* its latest runtime call */
    uint32_t breaks_at_call;
    uint8_t stream_form;
    uint64_t stream;
    char *name;
    struct thread *next;
} thread;

thread *this_thread(void);
void thread_lock(thread *self);
void thread_unlock(thread *self);
void threads_each(void (*visit)(thread *other, void *argument), void *argument);
/* Returns once every thread has left what it was writing. */
void threads_wait(void);
void threads_after_fork(void);

/* spool.c */

extern _Atomic uint32_t spool_capture; /* 0 when no spool is open */

int spool_open(const char *folder, uint64_t limit_bytes);
void spool_close(void);
void spool_after_fork(void);
/* Everything below that takes a thread needs it to have come from here. NULL if no spool is open. */
thread *spool_enter(void);
void spool_leave(thread *self);
rocnb_header *spool_header(thread *self);
const char *spool_path(thread *self);
void *spool_reserve(thread *self, uint32_t slots);
uint64_t spool_text(thread *self, const label *text);
record_handle spool_handle(thread *self, const void *record);
void *spool_lookup(thread *self, record_handle recorded);
void spool_fact(thread *self, int topic, uint64_t subject, const char *name, uint64_t value);
void spool_text_fact(thread *self, int topic, uint64_t subject, const char *name, const char *value);
rocnb_event *spool_event(thread *self, uint32_t slots, const label *name);

static inline void spool_commit(void *record, uint8_t kind) {
    __atomic_store_n((uint8_t *)record, kind, __ATOMIC_RELEASE);
}

/* capture.c */

extern atomic_bool capture_taking; /* open, not stopped and not paused */

extern _Atomic uint32_t capture_breaks; /* how often it has stopped taking */

/* `spool_enter`, but NULL also when new events are not being taken. */
thread *capture_enter(void);
int capture_open(const char *folder, uint64_t limit_bytes);
void capture_set_paused(bool paused);
void capture_expect(int gpu, int change);
void capture_sdk_ready(void);
void capture_after_fork(void);

/* standalone.c */

extern atomic_bool standalone_due; /* this process is to open a spool at its first event */

void standalone_begin(void);
void standalone_open(const char *spool_folder, uint64_t limit_bytes, bool as_worker);
void standalone_hsa_started(void);
bool standalone_has_other_sdk(const char *sdk_path);

/* workers.c */

bool workers_wanted(void);
void worker_join(void);
void worker_leave(void);
void worker_after_fork(void);

/* graphs.c, graph_calls.c */

typedef struct graph_form graph_form;

const graph_form *graph_form_of(const char *function);
void graph_describe_call(const graph_form *form, const void *arguments, uint64_t correlation);
bool graphs_configure(sdk_id lasting_context);
bool graphs_expect_no_kernel(int hip_operation, const sdk_hip_call *call);

/* attach.c */

extern atomic_bool others_may_listen; /* a tool besides rocnb could want our roctx calls */

void status_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void attach_after_fork(void);
bool attach_usable(void);
bool attach_is_tracing(void);
void attach_trace(bool on);
void status_sampling_configured(void);
void status_rccl_has_peers(void);

/* setup.c */

/* Of the lines that begin with `key`, the rest of the one at `index`. */
bool setup_value(const char *key, int index, char value[PATH_MAX]);
void setup_found_sdk(uint32_t version);
void setup_found_hip(uint32_t version);
/* Whether this row of known_issues.py applies here. `gfx` may be empty for a row about every GPU. */
bool known_issue(const char *name, const char *gfx);

/* switching.c */

/* Gives the SDK's status, or SDK_STUCK if an earlier call has not returned. */
int switch_context(sdk_id context, bool on);
int flush_buffer(sdk_id buffer);
void switching_guard_exit(void);
void switching_after_fork(void);

/* libraries.c */

bool library_mapped(const char *file_prefix, char path[PATH_MAX]);
void *library_in_use(const char *file_prefix);
void *library_open_sdk(const char *likeliest, uint32_t hip_version);
bool library_also_exports(const char *symbol, const void *own);
/* Hides one function of this library from `dlsym`, or shows it again. */
void library_set_exported(const void *function, bool exported);

/* environment.c */

void environment_borrow(const char *name, const char *value);
void environment_admit_older_tools(void);
void environment_restore_after_replay(void);
void environment_restore(bool hsa_has_started);

/* gpus.c */

bool gpus_discover(void);
int gpu_of_agent(sdk_id agent);
int gpu_of_node(uint32_t logical_node);
sdk_id gpu_agent(int gpu);
rocnb_gpu *gpu_at(int gpu);
void gpus_describe(thread *self);
void gpu_found_working(thread *self, int gpu);

/* code_objects.c */

bool code_objects_configure(sdk_id context);
void code_objects_keep_bytes(void);
void code_objects_read_here(uint32_t capture); /* so that none is written beside its spool */
bool code_objects_any_loaded(void);
void kernel_describe(thread *self, sdk_id kernel);
void code_object_save(thread *self, sdk_id code_object);
const char *kernel_name(sdk_id kernel);

/* late_names.c */

void late_names_enable(void);
/* It may call HIP, and so must not be inside the spool. */
void late_names_note_call(const char *function, const sdk_hip_call *call, uint64_t correlation);
/* The SDK's id of the dispatch's kernel, or one of our own if only the launch call could name it. */
sdk_id late_names_kernel(thread *self, const sdk_dispatch_info *info, uint64_t correlation);

/* origin.c */

void origin_set_hooks(const python_hooks *hooks);
void origin_answer(void);
void origin_after_fork(void);
void origin_capture_opened(uint32_t profiled_thread);
void origin_range_changed(thread *self);
void origin_fill(thread *self, rocnb_event *event);

/* calls.c, copy_calls.c, gpu_work.c, markers.c */

typedef struct copy_form copy_form;

const copy_form *copy_form_of(const char *function);
rocnb_transfer copy_of(const copy_form *form, const void *arguments);
bool calls_configure(sdk_id context, sdk_id lasting_context);
bool gpu_work_configure(sdk_id context);
bool markers_configure(sdk_id context, sdk_id lasting_context);
enum legacy_moment { AT_CAPTURE_START, WHILE_LOADING, WHILE_RUNNING };
void markers_hook_legacy(enum legacy_moment moment);
bool markers_legacy_missed(void);

/* rccl.c */

typedef struct message_form message_form;

bool rccl_configure(sdk_id lasting_context);
void rccl_started(bool before_the_tool);
const message_form *message_form_of(const char *function);
/* It may call RCCL, and so must not be inside the spool. */
rocnb_transfer message_of(const message_form *form, const void *arguments);

/* hsa.c, doorbells.c, old_queues.c, old_code.c, barriers.c, queue_settings.c */

/* Places in HSA's core table, and from HSA_AMD on in the table of AMD's extensions. */
enum hsa_function {
    HSA_SHUT_DOWN = 1,
    HSA_QUEUE_CREATE = 7,
    HSA_QUEUE_DESTROY = 9,
    HSA_QUEUE_LOAD_READ_INDEX = 11,
    HSA_QUEUE_LOAD_WRITE_INDEX_SCACQUIRE = 13,
    HSA_QUEUE_LOAD_WRITE_INDEX_RELAXED = 14,
    HSA_QUEUE_ADD_WRITE_INDEX_SCACQ_SCREL = 21,
    HSA_QUEUE_ADD_WRITE_INDEX_SCACQUIRE = 22,
    HSA_QUEUE_ADD_WRITE_INDEX_RELAXED = 23,
    HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE = 24,
    HSA_SIGNAL_DESTROY = 38,
    HSA_SIGNAL_LOAD_SCACQUIRE = 40,
    HSA_SIGNAL_STORE_SCRELEASE = 42,
    HSA_EXECUTABLE_DESTROY = 84,
    HSA_EXECUTABLE_FREEZE = 86,
    HSA_GET_MAJOR_EXTENSION_TABLE = 98,
    HSA_AMD = 1000,
    HSA_AMD_SIGNAL_CREATE = HSA_AMD + 33,
    HSA_AMD_QUEUE_CREATE = HSA_AMD + 86,
};

typedef struct {
    _Atomic uint8_t type;
    uint8_t flags, format, reserved[5];
    uint64_t dependencies[5], unused, completion;
} hsa_packet;

typedef struct {
    uint32_t type, features;
    hsa_packet *ring;
    uint64_t doorbell;
    uint32_t size;
} hsa_queue;

typedef struct {
    uint16_t version, flags;
    uint8_t engine;
    uint32_t bytes, priority;
    void *callback, *data;
    hsa_queue *queue;
    const uint32_t *cu_mask; /* from here on, as for a compute queue */
    uint32_t type, private_bytes, cu_mask_bits, rest[9];
} hsa_queue_description;

typedef int hsa_create_queues(uint64_t agent, hsa_queue_description *, uint32_t count);
typedef int hsa_create_queue(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, hsa_queue **);

/* NULL if the table is of an unknown version, or too short. */
void **hsa_entry(void *tables, enum hsa_function function);
/* Puts `wrapper` in the function's place, once, and again only if the SDK has put the function back.
 * `next` points to where the function is then kept. */
void hsa_wrap(void *tables, enum hsa_function function, void *wrapper, void *next);
void hsa_before_wrapping(void *tables);
void hsa_started(void *tables);
void hsa_time_copies(void);
void hsa_await_handlers(void);
int hsa_gpu_of_agent(uint64_t agent);
int hsa_gpu_holding(const void *address);
void doorbells_hip_starting(void);
void doorbells_wrap(void *tables);
void old_queues_before_wrapping(void *tables);
/* Gives whether the SDK will follow the queues that exist already. */
bool old_queues_start(void *tables);
void old_code_before_wrapping(void *tables);
bool old_code_can_be_offered(void);
void old_code_offer(void *tables);
bool old_code_is_being_offered(void);
void old_code_announce(void);
/* The code that is loaded now is never unloaded. */
void old_code_keep_loaded(void *tables);
void barriers_wrap(void *tables);
void queue_settings_wrap(void *tables);

/* ranges.c */

void range_enter(thread *self, open_range range);
void range_push(thread *self, const label *name, const void *owner, bool forwarded);
bool range_pop(thread *self, const void *owner, bool *forwarded);
record_handle range_start(const label *name, uint64_t token);
void range_stop(uint64_t token);
void range_mark(const label *name);
void range_name_thread(const char *name);
uint32_t range_innermost(const thread *self);
void ranges_describe_threads(void);

/* counting.c, counter_configs.c, sampling.c */

typedef struct counter_config {
    int gpu;
    sdk_id id;
    int status;
    struct counter_config *next;
    char names[]; /* separated by commas */
} counter_config;

const counter_config *counter_config_for(int gpu, const char *names);
const char *counter_name(sdk_id counter);
/* Around whatever may make the SDK read its definitions of counters. */
void definitions_enter(void);
void definitions_leave(void);
void counting_prepare(sdk_id context, bool is_planned_sdk);
void counting_yield_to_rccl(void);
void counting_limit_backlog(void);
void sampling_prepare(sdk_id context);

/* thread_census.c */

typedef struct {
    long *ids;
    size_t count;
} thread_census;

thread_census thread_census_take(void);
/* Returns when every thread begun since `earlier` has gone to sleep, or after two seconds. */
void thread_census_await_newcomers(const thread_census *earlier);
