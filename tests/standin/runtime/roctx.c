/* librocprofiler-sdk-roctx: it only counts, and registers at its first call. */
#include "table.h"

static __thread int depth;
static _Atomic uint64_t ranges;

static struct table table;

static void start(void) { hand_over("roctx", SDK_VERSION, &table); }

static int64_t trace(struct call call, int64_t result) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    enter_call(&table, &call);
    return leave_call(&call, result);
}

#define TRACED(group, name, result, ...)                               \
    trace((struct call){.kind = CALLBACK_TRACING_MARKER_##group##_API, \
                        .operation = MARKER_##group##_API_ID_##name,   \
                        __VA_ARGS__},                                  \
          result)
#define WITH(group, name, result, ...) TRACED(group, name, result, ARGS(name, __VA_ARGS__))

EXPORT int roctxGetThreadId(uint64_t *tid) { return *tid = gettid(), WITH(CORE, roctxGetThreadId, 0, tid); }
EXPORT int roctxProfilerPause(uint64_t tid) { return WITH(CONTROL, roctxProfilerPause, 0, tid); }
EXPORT int roctxProfilerResume(uint64_t tid) { return WITH(CONTROL, roctxProfilerResume, 0, tid); }
EXPORT int roctxNameOsThread(const char *name) { return WITH(NAME, roctxNameOsThread, 0, name); }
EXPORT int roctxNameHipDevice(const char *name, int device) {
    return WITH(NAME, roctxNameHipDevice, 0, .name = name, .device_id = device);
}
EXPORT int roctxNameHipStream(const char *name, const void *stream) {
    return WITH(NAME, roctxNameHipStream, 0, name, stream);
}

EXPORT void roctxMarkA(const char *text) { TRACED(CORE, roctxMarkA, 0, ARGS(roctxMarkA, text)); }
EXPORT int roctxRangePushA(const char *text) {
    return TRACED(CORE, roctxRangePushA, depth++, ARGS(roctxRangePushA, text));
}
EXPORT int roctxRangePop(void) { return TRACED(CORE, roctxRangePop, depth ? --depth : -1, ); }
EXPORT uint64_t roctxRangeStartA(const char *text) {
    return TRACED(CORE, roctxRangeStartA, ++ranges, ARGS(roctxRangeStartA, text));
}
EXPORT void roctxRangeStop(uint64_t id) { TRACED(CORE, roctxRangeStop, 0, ARGS(roctxRangeStop, id)); }
