/* The SDK is steered by environment variables and sets some itself. None may reach a child process. */
#include "../internal.h"

/* A program may set glog's for itself, so those count as the SDK's only with the SDK's own values. */
static const struct {
    const char *name, *value;
} set_by_sdk[] = {
    {"HSA_TOOLS_ROCPROFILER_V1_TOOLS", NULL}, /* first, since HSA reads it after its table has gone */
    {"ROCPROFILER_REGISTER_LIBRARY", NULL},
    {"ROCPROFILER_REGISTER_FORCE_LOAD", NULL},
    {"GLOG_minloglevel", "1"},
    {"GLOG_logtostderr", "1"},
    {"GLOG_alsologtostderr", "0"},
    {"GLOG_stderrthreshold", "1"},
    {"GLOG_v", "1"},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool was_unset[LENGTH(set_by_sdk)];
static const char *borrowed[8];
static size_t borrowed_count;
static bool finished;

__attribute__((constructor)) static void remember(void) {
    for (size_t i = 0; i < LENGTH(set_by_sdk); i++) was_unset[i] = !getenv(set_by_sdk[i].name);
}

void environment_borrow(const char *name, const char *value) {
    pthread_mutex_lock(&lock);
    if (!getenv(name) && borrowed_count < LENGTH(borrowed) && !setenv(name, value, 0))
        borrowed[borrowed_count++] = name;
    pthread_mutex_unlock(&lock);
}

/* The SDK tells HSA to leave out roctracer, on which torch.profiler stands before PyTorch 2.12. */
void environment_admit_older_tools(void) {
    char path[PATH_MAX];
    if (was_unset[0] && (library_mapped("libroctracer64.so", path) || getenv("HSA_TOOLS_LIB")))
        setenv(set_by_sdk[0].name, "1", 1);
}

void environment_restore(bool hsa_has_started) {
    pthread_mutex_lock(&lock);
    while (borrowed_count) unsetenv(borrowed[--borrowed_count]);
    for (size_t i = hsa_has_started ? 0 : 1; !finished && i < LENGTH(set_by_sdk); i++) {
        const char *value = getenv(set_by_sdk[i].name), *own = set_by_sdk[i].value;
        if (was_unset[i] && value && (!own || !strcmp(value, own))) unsetenv(set_by_sdk[i].name);
    }
    finished |= hsa_has_started && attach_usable();
    pthread_mutex_unlock(&lock);
}

/* The SDK sets its variables again each time that it is handed HSA's table. */
void environment_restore_after_replay(void) {
    pthread_mutex_lock(&lock);
    finished = false;
    pthread_mutex_unlock(&lock);
    environment_restore(true);
}
