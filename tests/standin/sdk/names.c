/* The names of statuses and operations. */
#include "sdk.h"

struct names {
    int count;
    const char *const *names;
};

#define SHORT(prefix, name) [prefix##_##name] = #name,
#define LONG(prefix, name) [prefix##_##name] = #prefix "_" #name,
#define FULL(prefix, name) [prefix##_##name] = "ROCPROFILER_" #prefix "_" #name,
#define NAMES(prefix, style)                                                       \
    {                                                                              \
        prefix##_LAST, (const char *const[prefix##_LAST]) { EACH_##prefix(style) } \
    }

static const struct names statuses = NAMES(STATUS, FULL);
static const struct names operations[CALLBACK_TRACING_LAST] = {
    [CALLBACK_TRACING_HIP_RUNTIME_API] = NAMES(HIP_RUNTIME_API_ID, SHORT),
    [CALLBACK_TRACING_RCCL_API] = NAMES(RCCL_API_ID, SHORT),
    [CALLBACK_TRACING_MARKER_CORE_API] = NAMES(MARKER_CORE_API_ID, SHORT),
    [CALLBACK_TRACING_MARKER_CONTROL_API] = NAMES(MARKER_CONTROL_API_ID, SHORT),
    [CALLBACK_TRACING_MARKER_NAME_API] = NAMES(MARKER_NAME_API_ID, SHORT),
    [CALLBACK_TRACING_KERNEL_DISPATCH] = NAMES(KERNEL_DISPATCH, LONG),
    [CALLBACK_TRACING_MEMORY_COPY] = NAMES(MEMORY_COPY, LONG),
    [CALLBACK_TRACING_MEMORY_ALLOCATION] = NAMES(MEMORY_ALLOCATION, LONG),
    [CALLBACK_TRACING_CODE_OBJECT] = NAMES(CODE_OBJECT, LONG),
#ifdef HIP_STREAM_SET
    [CALLBACK_TRACING_HIP_STREAM] = NAMES(HIP_STREAM, LONG),
#endif
};

static const char *name_in(struct names names, int index) {
    return index < 0 || index >= names.count ? NULL : names.names[index] ?: "notInTheStandIn";
}

static int answer(const char *found, const char **name, uint64_t *length, int failure) {
    if (name) *name = found;
    if (length) *length = found ? strlen(found) : 0;
    return found ? STATUS_SUCCESS : failure;
}

EXPORT int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char **name,
                                                                  uint64_t *length) {
    MAY_FAIL();
    if (kind <= 0 || kind >= CALLBACK_TRACING_LAST) return STATUS_ERROR_KIND_NOT_FOUND;
    return answer(name_in(operations[kind], operation), name, length, STATUS_ERROR_OPERATION_NOT_FOUND);
}

EXPORT const char *rocprofiler_get_status_string(int status) { return name_in(statuses, status); }
