/* The one-time search for tools, the runtimes' tables, and the end of the process. */
#include <dlfcn.h>
#include <link.h>

#include "sdk.h"

typedef configure_result *configure_function(uint32_t, const char *, uint32_t, client_id *);
typedef void table_callback(int type, uint64_t version, uint64_t instance, void **tables, uint64_t count,
                            void *);

atomic_int initialized, finalized;
struct table *_Atomic hsa;
atomic_bool has_light_queues;

static struct client {
    configure_function *configure;
    configure_result result;
    client_id id;
} clients[8];
static struct watcher {
    table_callback *callback;
    int types;
    void *data;
} watchers[16];
static size_t client_count, watcher_count;
static configure_function *forced;
static atomic_int libraries_searched;
bool logs_warnings;

static const struct hooks hooks = {enter_hook,     leave_hook,    enqueue_hook,
                                   scheduled_hook, complete_hook, allocate_hook};

/* STANDIN_FAIL lists `function` or `function:status`, with commas between. */
int injected_failure(const char *function) {
    size_t length = strlen(function);
    for (const char *at = text_setting("STANDIN_FAIL", ""); (at = strstr(at, function)); at++) {
        if (at[length] == ':') return atoi(at + length + 1);
        if (at[length] == ',' || !at[length]) return STATUS_ERROR;
    }
    return 0;
}

static const char *own_path(void) {
    Dl_info self;
    dladdr(clients, &self);
    return self.dli_fname;
}

void path_beside_sdk(char path[static 4096], const char *name) {
    snprintf(path, 4096, "%.*s/%s", (int)(strrchr(own_path(), '/') - own_path()), own_path(), name);
}

static void add_client(configure_function *configure) {
    for (size_t i = 0; i < client_count; i++)
        if (clients[i].configure == configure) return;
    if (configure) clients[client_count++].configure = configure;
}

/* What follows the last colon of a list is lost. */
static void add_listed_clients(void) {
    const char *list = text_setting("ROCP_TOOL_LIBRARIES", "");
    for (const char *end = strchrnul(list, ':'); end; list = end + 1, end = *end ? strchr(list, ':') : NULL) {
        if (end == list) continue;
        char *path = strndup(list, end - list);
        void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
        if (!handle) die("[ROCP_TOOL_LIBRARIES] error dlopening");
        add_client(dlsym(handle, "rocprofiler_configure"));
        free(path);
    }
}

static void find_clients(void) {
    add_client(forced);
    add_listed_clients();
    configure_function *visible = dlsym(RTLD_DEFAULT, "rocprofiler_configure");
    add_client(visible);
    for (struct link_map *it = _r_debug.r_map->l_next; visible && it; it = it->l_next) {
        void *handle = access(it->l_name, F_OK) ? NULL : dlopen(it->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (handle) add_client(dlsym(handle, "rocprofiler_configure"));
        libraries_searched++;
    }
}

/* Before 1.2 the real SDK parses each of them whole. */
EXPORT int standin_libraries_searched(void) { return libraries_searched; }

/* Records still in a buffer are not delivered. */
static void finalize(void) {
    if (!atomic_compare_exchange_strong(&finalized, &(int){0}, -1)) return;
    if (hsa) hsa->finish();
    wait_for_switches();
    unload_everything();
    EACH_CONTEXT(it) {
        if (it->samples && it->is_active && hsa) die("the process ended with PC sampling on");
        it->is_active = false;
    }
    for (struct client *it = clients; it < clients + client_count; it++)
        if (it->result.finalize) ((void (*)(const void *))it->result.finalize)(it->result.tool_data);
    finalized = 1;
}

static void start_clients(struct client *first) {
    for (struct client *it = first; it < clients + client_count; it++) {
        it->id.handle = 300 + (it - clients);
#ifdef HAS_client_id_size
        it->id.size = sizeof it->id;
#endif
        configure_result *result = it->configure(SDK_VERSION, SDK_VERSION_TEXT, it - clients, &it->id);
        if (result) it->result = *result;
    }
    for (struct client *it = first; it < clients + client_count; it++)
        if (it->result.initialize)
            ((int (*)(void (*)(void), const void *))it->result.initialize)(finalize, it->result.tool_data);
    initialized = 1;
}

static void initialize(void) {
    if (!atomic_compare_exchange_strong(&initialized, &(int){0}, -1)) return;
    if (SDK_VERSION >= 10200) setenv("ROCPROFILER_REGISTER_LIBRARY", own_path(), 0);
    atexit(finalize);
    find_clients();
    start_clients(clients);
}

__attribute__((constructor)) static void load(void) {
    const char *level = text_setting("ROCPROFILER_LOG_LEVEL", "warning");
    logs_warnings = strcasecmp(level, "error") && strcasecmp(level, "fatal");
    if (setting("ROCPROFILER_LIBRARY_CTOR", 0)) initialize();
}

static void replay_tables(void) {
    int (*replay)(void) = dlsym(RTLD_DEFAULT, "rocprofiler_register_invoke_all_registrations");
    if (replay)
        replay();
    else if (logs_warnings)
        fputs(
            "W0101 00:00:00.000000 registration.cpp:1] Failed to invoke rocprofiler-register propagation.\n",
            stderr);
}

EXPORT int rocprofiler_force_configure(configure_function *configure) {
    MAY_FAIL();
    if (SDK_VERSION >= 10401 && atomic_compare_exchange_strong(&initialized, &(int){1}, -1)) {
        size_t known = client_count;
        add_client(configure);
        start_clients(clients + known);
    } else if (initialized) {
        return STATUS_ERROR_CONFIGURATION_LOCKED;
    }
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    forced = configure;
    initialize();
    if (SDK_VERSION >= 10201) replay_tables();
    return STATUS_SUCCESS;
}

static void choose_queue_path(void) {
    bool light = SDK_VERSION >= 10302 && setting("ROCPROFILER_QUEUE_INTERPOSITION", 1);
    EACH_CONTEXT(it) light &= !it->choose_counters && !it->samples;
    if (hsa && light != has_light_queues) die("queues are now followed in both ways, or in neither");
    has_light_queues = light;
}

EXPORT int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables,
                                     uint64_t count UNUSED) {
    static const struct {
        const char *name;
        int type;
    } types[] = {
        {"hsa", TABLE_HSA},           {"hip", TABLE_HIP_RUNTIME},      {"hip_compiler", TABLE_HIP_COMPILER},
        {"roctx", TABLE_MARKER_CORE}, {"roctx", TABLE_MARKER_CONTROL}, {"roctx", TABLE_MARKER_NAME},
        {"rccl", TABLE_RCCL}};
    if (finalized) return 0;
    initialize();
    struct table *table = *tables;
    if (!strcmp(name, "hsa")) {
        setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", 0);
        choose_queue_path();
        hsa = table;
        wrap_hsa(&table->api);
    }
    table->hooks = &hooks;
    for (size_t i = 0; i < COUNT(types); i++)
        for (struct watcher *it = watchers; it < watchers + watcher_count; it++)
            if (!strcmp(name, types[i].name) && it->types & types[i].type)
                it->callback(types[i].type, version, instance, tables, 1, it->data);
    return 0;
}

EXPORT int rocprofiler_at_intercept_table_registration(table_callback *callback, int types, void *data) {
    MAY_FAIL();
    if (initialized > 0) return STATUS_ERROR_CONFIGURATION_LOCKED;
    watchers[watcher_count++] = (struct watcher){callback, types, data};
    return STATUS_SUCCESS;
}

EXPORT int rocprofiler_is_initialized(int *status) { return *status = initialized, STATUS_SUCCESS; }

EXPORT int rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    if (major) *major = SDK_VERSION / 10000;
    if (minor) *minor = SDK_VERSION / 100 % 100;
    if (patch) *patch = SDK_VERSION % 100;
    return STATUS_SUCCESS;
}
