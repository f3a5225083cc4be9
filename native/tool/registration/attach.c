/* Becoming a tool of the SDK.
 *
 * rocprofiler-register hands each runtime's function table to the first `rocprofiler_set_api_table` that
 * it can see. By being that function, the tool decides which copy of the SDK is loaded and when: the one
 * that belongs to the runtime in use, and not before every framework has had its chance to join. */
#include "../internal.h"

#include <dlfcn.h>
#include <stdarg.h>

typedef int set_table_function(const char *, uint64_t, uint64_t, void **, uint64_t);

typedef struct {
    size_t size;
    int (*initialize)(void *, void *);
    void (*finalize)(void *);
    void *data;
} configure_result;

enum { OLDEST_SDK = 600, FIRST_UNKNOWN_SDK = 20000 };

atomic_bool others_may_listen = true;

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;
static rocnb_status status;
static char fallback_path[PATH_MAX];
static _Atomic(void *) library;
static atomic_bool usable, tracing;
static bool first_tool;
static atomic_bool joining_late; /* HSA had started, and the tables that come now are replayed */
static bool sdk_had_hsa;         /* for another tool, before this one joined */
static bool chose_intercept_queues;
static sdk_id lasting_context, tracing_context, last_context;

#define CHANGE_STATUS(change) (pthread_mutex_lock(&status_lock), change, pthread_mutex_unlock(&status_lock))

void status_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    CHANGE_STATUS(status.failure[0] ? 0
                                    : vsnprintf(status.failure, sizeof status.failure, format, arguments));
    va_end(arguments);
}

void rocnb_read_status(rocnb_status *copy) { CHANGE_STATUS(*copy = status); }

void status_sampling_configured(void) { CHANGE_STATUS(status.sampling_configured = true); }

void status_rccl_has_peers(void) { CHANGE_STATUS(status.rccl_seen = true); }

bool attach_usable(void) { return usable; }

bool attach_is_tracing(void) { return tracing; }

void attach_trace(bool on) {
    static bool start_failed;
    if (!usable || (!on && !atomic_exchange(&tracing, false))) return;
    int result = switch_context(tracing_context, on);
    if (!on) return;
    if (start_failed) CHANGE_STATUS(status.failure[0] = 0);
    start_failed = !sdk_check(result, "rocprofiler_start_context");
    tracing = !start_failed;
}

void attach_after_fork(void) {
    status_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    switching_after_fork();
    if (!status.hsa_seen) return;
    usable = false;
    status = (rocnb_status){0}; /* the parent's GPU cannot be used from here, so there is nothing to miss */
}

/* The SDK's exit handler, which runs after this one, unloads all code. So those who came late leave first. */
static void dismiss_late_listeners(void) {
    if (!usable) return;
    int ignored;
    for (sdk_id id = last_context + 1; sdk.context_is_valid(id, &ignored) != SDK_NO_SUCH_CONTEXT; id++)
        switch_context(id, false);
    old_code_announce();
    if (sdk_had_hsa) switch_context(lasting_context, false), old_code_announce();
}

/* The SDK aborts when it unloads code before a listener that joined too late to hear of its loading. */
static void guard_old_code(void *tables, bool somebody_joined) {
    char path[PATH_MAX];
    if (!usable || !known_issue("late_listener", "")) return;
    /* A joining shows only by its replay of the tables, for which the SDK has to see their registry. */
    if (library_mapped("librocprofiler-register.so", path))
        dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    if (!somebody_joined) return;
    old_code_keep_loaded(tables);
    atexit(dismiss_late_listeners);
}

static void on_hsa(void *tables) {
    bool replayed = joining_late || status.hsa_seen;
    guard_old_code(tables, sdk_had_hsa || status.hsa_seen);
    /* Code that nobody listened for would come with the next load, and its image may be gone. */
    if (sdk_had_hsa && !status.hsa_seen && usable) old_code_announce();
    CHANGE_STATUS((status.hsa_seen = true, status.hsa_started_ns = status.hsa_started_ns ?: now_ns()));
    hsa_started(tables);
    if (old_queues_start(tables)) CHANGE_STATUS(status.misses_queues = false);
    if (status.traces_only) barriers_wrap(tables);
    else queue_settings_wrap(tables);
    if (replayed) environment_restore_after_replay();
    else environment_restore(false), environment_admit_older_tools();
    standalone_hsa_started();
    capture_sdk_ready();
}

/* From 1.4 the SDK chooses anew whenever a tool joins, and would follow the same queues in both ways. */
static void keep_intercept_queues(void) {
    if (chose_intercept_queues && status.hsa_seen && sdk.version >= SDK_1_4)
        environment_borrow("ROCPROFILER_QUEUE_INTERPOSITION", "0");
}

/* The SDK calls this after wrapping a table, also one that reached it without passing through this tool. */
static void on_table(int table, uint64_t version, uint64_t instance, void **tables, uint64_t count,
                     void *data) {
    (void)instance, (void)count, (void)data;
    /* Tables come once every tool is set up. Contexts are numbered in order across tools, so a later
     * tool's first one follows our last. From 1.4 a tool can join at any time. */
    int ignored;
    others_may_listen = !usable || !first_tool || sdk.version >= SDK_1_4 ||
                        sdk.context_is_valid(last_context + 1, &ignored) != SDK_NO_SUCH_CONTEXT;
    if (table == SDK_RCCL_TABLE) rccl_started(joining_late);
    if (table == SDK_HSA_TABLE) on_hsa(tables[0]);
    if (table != SDK_HIP_TABLE) return;
    CHANGE_STATUS(status.hip_version = (uint32_t)version);
    setup_found_hip((uint32_t)version);
    if (!joining_late) doorbells_hip_starting();
    keep_intercept_queues();
}

/* Only the SDK's lighter way of following queues reaches those that exist. Nor can an SDK that has taken it
 * for another tool go back: it would follow no queue at all. */
static bool needs_light_queues(void) {
    const char *chosen = getenv("ROCPROFILER_QUEUE_INTERPOSITION");
    return sdk.version >= SDK_1_3_2 && (status.misses_queues || sdk_had_hsa) &&
           !(chosen && !strcmp(chosen, "0"));
}

static void ignore(const sdk_record *record, uint64_t *note) { (void)record, (void)note; }

/* The lighter way steps aside while no context wants queues, and loses the packet that a thread is writing at
 * that moment. Scratch memory is the cheapest thing that counts as wanting them. */
static bool keep_following_queues(sdk_id lasting) {
    return sdk_trace(lasting, SDK_SCRATCH_MEMORY, NULL, 0, ignore);
}

static int initialize(void *finalize, void *data) {
    (void)finalize, (void)data;
    sdk_id lasting = 0, counting = 0, sampling = 0;
    bool light = needs_light_queues();
    bool ready = gpus_discover() && SDK_CALL(create_context, &lasting) &&
                 SDK_CALL(create_context, &tracing_context) && SDK_CALL(create_context, &counting) &&
                 SDK_CALL(create_context, &sampling) && code_objects_configure(lasting) &&
                 markers_configure(tracing_context, lasting) && calls_configure(tracing_context, lasting) &&
                 gpu_work_configure(tracing_context) && rccl_configure(lasting) &&
                 graphs_configure(lasting) && (!light || keep_following_queues(lasting)) &&
                 SDK_CALL(start_context, lasting);
    if (ready) {
        chose_intercept_queues = !light && known_issue("inline_queues", "");
        if (chose_intercept_queues) environment_borrow("ROCPROFILER_QUEUE_INTERPOSITION", "0");
        if (!light) counting_prepare(counting, !standalone_has_other_sdk(status.sdk_path));
        if (!light) sampling_prepare(sampling);
        CHANGE_STATUS((status.configured = true, status.traces_only = light));
        usable = true;
    }
    lasting_context = lasting, last_context = sampling;
    others_may_listen = true;
    capture_sdk_ready();
    return ready ? 0 : -1;
}

static void finalize(void *data) {
    (void)data;
    usable = false;
}

static bool watch_tables(void) {
    int tables = SDK_HSA_TABLE | SDK_HIP_TABLE | SDK_RCCL_TABLE | SDK_MARKER_TABLE;
    return SDK_CALL(at_intercept_table_registration, on_table, tables, NULL);
}

EXPORT configure_result *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority,
                                               void *client) {
    static configure_result result = {sizeof result, initialize, finalize, NULL};
    (void)text, (void)client;
    Dl_info caller;
    void *calling = dladdr(__builtin_return_address(0), &caller)
                        ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (!calling)
        return status_fail("the rocprofiler-sdk that called the tool could not be identified"), NULL;
    if (sdk.version) {
        status_fail("two copies of rocprofiler-sdk are loaded: %s and %s", status.sdk_path, caller.dli_fname);
        return NULL;
    }
    library = calling;
    first_tool = priority == 0;
    setup_found_sdk(version);
    CHANGE_STATUS((status.sdk_version = version,
                   snprintf(status.sdk_path, sizeof status.sdk_path, "%s", caller.dli_fname)));
    const char *lacking;
    if (version < OLDEST_SDK || version >= FIRST_UNKNOWN_SDK)
        status_fail("rocprofiler-sdk %u.%u is not supported; rocnb needs 0.6 (ROCm 6.4) or any 1.x",
                    version / 10000, version / 100 % 100);
    else if ((lacking = sdk_bind(calling, version))) status_fail("%s lacks %s", caller.dli_fname, lacking);
    else if (watch_tables()) return &result;
    others_may_listen = true;
    capture_sdk_ready();
    return NULL;
}

void rocnb_register_tool(const char *sdk_path) {
    snprintf(fallback_path, sizeof fallback_path, "%s", sdk_path);
    /* Until the SDK wakes nobody listens, and a roctx call would wake it early. */
    if (!library) others_may_listen = false;
}

static void *load_sdk(uint32_t hip_version) {
    static bool tried;
    if (library || tried) return library;
    tried = true;
    environment_borrow("ROCPROFILER_LOG_LEVEL", "error");
    environment_borrow("ROCPROFILER_SET_ROCPROFILER_REGISTER_LIBRARY", "0");
    void *loaded = library_open_sdk(fallback_path, hip_version);
    int (*get_version)(uint32_t *, uint32_t *, uint32_t *) =
        loaded ? dlsym(loaded, "rocprofiler_get_version") : NULL;
    uint32_t major, minor, patch;
    if (get_version && get_version(&major, &minor, &patch) == SDK_OK)
        setup_found_sdk(major * 10000 + minor * 100 + patch);
    if (!loaded) {
        environment_restore(true);
        capture_sdk_ready();
    }
    return library = loaded;
}

/* An SDK that can see a `rocprofiler_configure` reads the symbols of every loaded library in search of more,
 * which an old one takes many seconds over. So if there are no more, this one is hidden while it looks. */
static bool search_is_needless(void) {
    return known_issue("slow_tool_search", "") &&
           !library_also_exports("rocprofiler_configure", rocprofiler_configure);
}

static int force_in(void *loaded, bool hidden) {
    int (*force)(void *) = dlsym(loaded, "rocprofiler_force_configure");
    if (hidden) library_set_exported(rocprofiler_configure, false);
    int result = force ? force(rocprofiler_configure) : -1;
    if (hidden) library_set_exported(rocprofiler_configure, true);
    return result;
}

EXPORT int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables,
                                     uint64_t count) {
    bool loading = !strcmp(name, "hip_compiler");
    markers_hook_legacy(loading ? WHILE_LOADING : WHILE_RUNNING);
    /* This table comes whenever a library of kernels is loaded: in the middle of `import torch`, for one,
     * before the library that holds torch.profiler. */
    if (!library && loading) return 0;
    if (standalone_due) standalone_begin();
    bool hip = !strcmp(name, "hip"), hsa = !strcmp(name, "hsa");
    bool first = !library;
    void *loaded = load_sdk(hip ? (uint32_t)version : 0);
    set_table_function *set_table = loaded ? dlsym(loaded, "rocprofiler_set_api_table") : NULL;
    /* Told that a tool took its table, HSA would not look for the older kind of tool. */
    if (!set_table) return hsa;
    if (first && search_is_needless()) force_in(loaded, true);
    if (hsa && !instance && !sdk_had_hsa && !status.hsa_seen) {
        hsa_before_wrapping(tables[0]);
        if (status.traces_only && known_issue("old_queues", "")) old_queues_before_wrapping(tables[0]);
    }
    if (hsa) keep_intercept_queues();
    int result = set_table(name, version, instance, tables, count);
    if (hsa) environment_restore(false);
    return result;
}

int rocnb_force(int hsa_has_started, uint32_t hip_version) {
    void *loaded = load_sdk(hip_version);
    int (*is_initialized)(int *) = loaded ? dlsym(loaded, "rocprofiler_is_initialized") : NULL;
    int state = 0;
    sdk_had_hsa = hsa_has_started && is_initialized && is_initialized(&state) == SDK_OK && state;
    joining_late = hsa_has_started;
    bool has_queues = hsa_has_started && rocnb_queues_may_exist();
    CHANGE_STATUS(status.misses_queues = has_queues);
    int result = loaded ? force_in(loaded, search_is_needless()) : -1;
    if (status.misses_queues) late_names_enable();
    joining_late = false;
    if (!usable) {
        others_may_listen = true;
        environment_restore(true);
    }
    return result;
}
