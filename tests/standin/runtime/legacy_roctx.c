/* libroctx64: it never registers, and has one hook, which the last to ask for it gets. */
#include "common.h"

enum { DOMAIN = 6 };
enum { MARK, PUSH, POP, START, STOP };
typedef int tracer(int domain, uint32_t operation, void *data);

static tracer *_Atomic hook;
static __thread int depth;
static _Atomic uint64_t ranges;

static uint64_t report(uint32_t operation, const char *text, uint64_t id) {
    tracer *current = hook;
    if (current) current(DOMAIN, operation, (uint64_t[]){(uintptr_t)text, id});
    return id;
}

EXPORT void roctxRegisterTracerCallback(tracer *callback) { hook = callback; }
EXPORT uint32_t roctx_version_major(void) { return 4; }
EXPORT uint32_t roctx_version_minor(void) { return 1; }
EXPORT void roctxMarkA(const char *text) { report(MARK, text, 0); }
EXPORT int roctxRangePushA(const char *text) { return report(PUSH, text, 0), depth++; }
EXPORT int roctxRangePop(void) { return report(POP, NULL, 0), depth ? --depth : -1; }
EXPORT uint64_t roctxRangeStartA(const char *text) { return report(START, text, ++ranges); }
EXPORT void roctxRangeStop(uint64_t id) { report(STOP, NULL, id); }
