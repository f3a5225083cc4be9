/* The part of rocprofiler-sdk's binary interface that rocnb uses, for versions 0.6 to 1.x.
 * Only the callback record differs between the two major versions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint64_t sdk_id;

enum {
    SDK_STUCK = -2 /* our own */,
    SDK_OK = 0,
    SDK_NO_SUCH_CONTEXT = 2,
    SDK_LOCKED = 16,
    SDK_NOT_AVAILABLE = 37
};
enum { SDK_ENTER = 1, SDK_EXIT = 2 };
enum {
    SDK_HIP_API = 5,
    SDK_MARKER_CORE = 7,
    SDK_MARKER_CONTROL = 8,
    SDK_MARKER_NAME = 9,
    SDK_CODE_OBJECT = 10,
    SDK_SCRATCH_MEMORY = 11,
    SDK_KERNEL_DISPATCH = 12,
    SDK_MEMORY_COPY = 13,
    SDK_RCCL_API = 14,
    SDK_MEMORY_ALLOCATION = 16,
    SDK_HIP_STREAM = 20,
};
enum { SDK_HSA_TABLE = 1, SDK_HIP_TABLE = 2, SDK_MARKER_TABLE = 8, SDK_RCCL_TABLE = 64 };

typedef struct {
    uint32_t x, y, z;
} sdk_dim3;

typedef struct {
    sdk_id context;
    uint64_t thread, correlation, external;
    int32_t kind, operation, phase;
    void *payload;
} sdk_record_v0;

typedef struct {
    sdk_id context;
    uint64_t thread, correlation, external, ancestor;
    int32_t kind, operation, phase;
    void *payload;
} sdk_record;

enum { MAX_HIP_OPERATIONS = 2048 };

typedef struct {
    uint64_t size;
    uint8_t arguments[88];
    int32_t result;
    uint8_t wider_results[20];
} sdk_hip_call;

typedef struct {
    uint64_t size;
    sdk_id agent, queue, kernel, dispatch;
    uint32_t scratch_bytes, lds_bytes;
    sdk_dim3 workgroup, grid;
    uint8_t reserved[56];
} sdk_dispatch_info;

typedef struct {
    uint64_t size, correlation, external, start_ns, end_ns;
    sdk_dispatch_info info;
} sdk_counted_dispatch;

typedef struct {
    uint64_t instance;
    double value;
    uint64_t dispatch, user_data, agent;
} sdk_counter_value;

typedef struct {
    sdk_id id;
    const char *name, *description, *block, *expression;
    uint64_t flags;
} sdk_counter_info;

typedef struct {
    uint64_t size;
    uint32_t method, unit;
    uint64_t min_interval, max_interval, flags;
} sdk_sampling_offer;

typedef struct {
    uint32_t category, kind;
    void *payload;
} sdk_buffer_record;

typedef void sdk_table_callback(int table, uint64_t, uint64_t, void **, uint64_t, void *);
typedef int sdk_agents_callback(int version, const void **agents, size_t count, void *);
typedef int sdk_counters_callback(sdk_id agent, sdk_id *counters, size_t count, void *);
typedef int sdk_offers_callback(const sdk_sampling_offer *offers, size_t count, void *);
typedef int sdk_external_callback(uint64_t, sdk_id, int kind, int, uint64_t, uint64_t *id, void *);
typedef void sdk_buffer_callback(sdk_id, sdk_id, sdk_buffer_record **, size_t, void *, uint64_t);
typedef void sdk_choose_counters(sdk_counted_dispatch, sdk_id *config, uint64_t *note, void *);
typedef void sdk_take_counters(sdk_counted_dispatch, sdk_counter_value *, size_t, uint64_t note, void *);
typedef void sdk_any_callback(void);

#define SDK_FUNCTIONS(F)                                                                          \
    F(const char *, get_status_string, (int))                                                     \
    F(int, at_intercept_table_registration, (sdk_table_callback *, int, void *))                  \
    F(int, create_context, (sdk_id *))                                                            \
    F(int, start_context, (sdk_id))                                                               \
    F(int, stop_context, (sdk_id))                                                                \
    F(int, context_is_valid, (sdk_id, int *))                                                     \
    F(int, query_available_agents, (int, sdk_agents_callback *, size_t, void *))                  \
    F(int, configure_callback_tracing_service,                                                    \
      (sdk_id, int, const int32_t *, size_t, sdk_any_callback *, void *))                         \
    F(int, query_callback_tracing_kind_operation_name, (int, int32_t, const char **, uint64_t *)) \
    F(int, configure_external_correlation_id_request_service,                                     \
      (sdk_id, const int *, size_t, sdk_external_callback *, void *))                             \
    F(int, iterate_agent_supported_counters, (sdk_id, sdk_counters_callback *, void *))           \
    F(int, query_counter_info, (sdk_id, int, sdk_counter_info *))                                 \
    F(int, query_record_counter_id, (uint64_t, sdk_id *))                                         \
    F(int, configure_callback_dispatch_counting_service,                                          \
      (sdk_id, sdk_choose_counters *, void *, sdk_take_counters *, void *))                       \
    F(int, query_pc_sampling_agent_configurations, (sdk_id, sdk_offers_callback *, void *))       \
    F(int, configure_pc_sampling_service, (sdk_id, sdk_id, int, int, uint64_t, sdk_id, int))      \
    F(int, create_buffer, (sdk_id, size_t, size_t, int, sdk_buffer_callback *, void *, sdk_id *)) \
    F(int, flush_buffer, (sdk_id))

struct sdk {
#define SDK_MEMBER(result, name, parameters) result(*name) parameters;
    SDK_FUNCTIONS(SDK_MEMBER)
#undef SDK_MEMBER
    int (*create_counter_config)(sdk_id, sdk_id *, size_t, sdk_id *);
    char *(*demangle)(const char *, char *, size_t *, int *); /* the SDK's C++ library's, or NULL */
    uint32_t version;
};

extern struct sdk sdk;

enum { SDK_1_0 = 10000, SDK_1_1 = 10100, SDK_1_3_2 = 10302, SDK_1_4 = 10400 };

typedef void sdk_handler(const sdk_record *record, uint64_t *note);

/* Takes every function from one copy of the SDK. Gives the name of one that it lacks, or NULL. */
const char *sdk_bind(void *library, uint32_t version);
/* Has `handler` called for the given operations of `kind`, or with none for all of them. */
bool sdk_trace(sdk_id context, int kind, const int32_t *operations, size_t count, sdk_handler *handler);
const char *sdk_explain(int status);
/* Notes a failure of tracing, and gives whether `status` is success. */
bool sdk_check(int status, const char *function);

#define SDK_CALL(function, ...) sdk_check(sdk.function(__VA_ARGS__), "rocprofiler_" #function)
