/* librocprofiler-register: keeps each runtime's table, and wakes the SDK if a tool is in sight just then. */
#include <dlfcn.h>

#include "table.h"

enum { NO_TOOLS = 1, DEADLOCK };
typedef int set_table_function(const char *, uint64_t, uint64_t, void **, uint64_t);

static struct registration {
    size_t size;
    const char *name;
    uint32_t version;
    uint64_t count;
    void *table;
    bool is_propagated;
} registrations[16];
static atomic_int registered;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void *open_sdk(const char *name) {
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) handle = dlopen(name, RTLD_LAZY | RTLD_GLOBAL);
    if (handle) return handle;
    Dl_info self;
    char beside[4096];
    dladdr(registrations, &self);
    snprintf(beside, sizeof beside, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname),
             self.dli_fname, name);
    return dlopen(beside, RTLD_LAZY | RTLD_GLOBAL);
}

static set_table_function *find_sdk(void) {
    static set_table_function *found;
    const char *library = text_setting("ROCPROFILER_REGISTER_LIBRARY", NULL);
    bool asked =
        setting("ROCPROFILER_REGISTER_FORCE_LOAD", library || text_setting("ROCP_TOOL_LIBRARIES", NULL));
    if (!asked && !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) return NULL;
    if (!found) found = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (!found) found = dlsym(open_sdk(library ?: "librocprofiler-sdk.so"), "rocprofiler_set_api_table");
    if (!found) die("rocprofiler_set_api_table not found. Tried to dlopen librocprofiler-sdk.so");
    return found;
}

static int propagate(int first, bool again) {
    set_table_function *set_table = find_sdk();
    for (struct registration *it = registrations + first; set_table && it < registrations + registered; it++)
        if (again || !it->is_propagated)
            it->is_propagated = !set_table(it->name, it->version, 0, &it->table, 1);
    pthread_mutex_unlock(&mutex);
    return set_table ? 0 : NO_TOOLS;
}

EXPORT int rocprofiler_register_library_api_table(const char *name, void *import UNUSED, uint32_t version,
                                                  void **tables, uint64_t count, uint64_t *id) {
    if (!setting("ROCPROFILER_REGISTER_ENABLED", 1)) return NO_TOOLS;
    if (pthread_mutex_lock(&mutex)) return DEADLOCK;
    if (!registered) {
        setenv("GLOG_minloglevel", "1", 0);
        setenv("GLOG_logtostderr", "1", 0);
        setenv("GLOG_alsologtostderr", "0", 0);
        setenv("GLOG_stderrthreshold", "1", 0);
    }
    registrations[registered] = (struct registration){32, name, version, count, *tables, false};
    return propagate(*id = registered++, false);
}

#if SDK_VERSION >= 10000
EXPORT int rocprofiler_register_iterate_registration_info(int (*visit)(void *, void *), void *data) {
    for (int i = 0; i < registered && !visit(&registrations[i], data); i++) continue;
    return 0;
}

EXPORT int rocprofiler_register_invoke_all_registrations(void) {
    return pthread_mutex_lock(&mutex) ? DEADLOCK : propagate(0, true);
}

EXPORT int rocprofiler_register_invoke_nonpropagated_registrations(void) {
    return pthread_mutex_lock(&mutex) ? DEADLOCK : propagate(0, false);
}
#endif
