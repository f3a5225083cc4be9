/* The tool library's interface and the layout of a spool. The C compiler, cffi and NumPy all read
 * this one file, so it holds declarations only.
 *
 * A spool is a header followed by 64-byte slots. A slot's first byte is its kind, written last; zero
 * marks one that was never finished. Text is stored once, and referred to by its 64-bit hash. */

enum rocnb_sizes { ROCNB_SLOT_BYTES = 64, ROCNB_HEADER_BYTES = 4096, ROCNB_MAX_GPUS = 128 };

/* A code object is copied when it is loaded, unless it lies in a file or is larger than this: as loaded, and
 * with its debug information. */
enum rocnb_code_sizes { ROCNB_SMALL_CODE_BYTES = 524288, ROCNB_SMALL_IMAGE_BYTES = 8388608 };

enum rocnb_spool_format { ROCNB_SPOOL_MAGIC = 0x02626e72 };

enum rocnb_kind {
    ROCNB_UNUSED,
    ROCNB_CALL,
    ROCNB_DISPATCH, /* followed by a ROCNB_DETAIL, as are the next two */
    ROCNB_COPY,
    ROCNB_ALLOCATION,
    ROCNB_DETAIL,
    ROCNB_RANGE,
    ROCNB_RANGE_STOP,
    ROCNB_MARK,
    ROCNB_THREAD_NAME,
    ROCNB_PAUSE,
    ROCNB_RESUME,
    ROCNB_DEFERRED_LOCATION, /* the profiled thread's line, in answer to `question` */
    ROCNB_COUNTER,
    ROCNB_SAMPLE,
    ROCNB_TRANSFER, /* what a copy or a collective asked for */
    ROCNB_GRAPH_CALL,
    ROCNB_TEXT,
    ROCNB_FACT,
    ROCNB_FRAME,
    ROCNB_STACK_SAMPLES, /* an event that runs from the first to the last of some equal samples */
    ROCNB_COLLECTION     /* of Python's garbage */
};

enum rocnb_flag {
    ROCNB_FAILED = 1,
    ROCNB_RCCL = 2,
    ROCNB_INFERRED = 4,
    ROCNB_UNNESTED = 8,
    ROCNB_CUT_OFF = 16, /* recording stopped or paused during this call, so its work may be absent */
    ROCNB_NO_KERNEL_EXPECTED = 32 /* a graph was being collected, or the one launched has none */
};

enum rocnb_topic { ROCNB_OF_PROCESS, ROCNB_OF_GPU, ROCNB_OF_KERNEL, ROCNB_OF_CODE_OBJECT };

typedef struct {
    uint8_t kind;
    uint8_t flags;
    int16_t gpu; /* -1: the host. Of a HIP call: a hash of its first arguments */
    uint32_t thread;
    uint64_t name;
    uint64_t correlation; /* of a start/stop range: the token that joins its two halves */
    int64_t start_ns;
    int64_t end_ns; /* 0 until it ends */
    uint64_t stack; /* key of the innermost ROCNB_FRAME */
    uint32_t range; /* slot of the range around it */
    int32_t line;
    int32_t cell_line;
    uint32_t question;
} rocnb_event;

typedef struct {
    uint8_t kind;
    uint8_t stream_form; /* a rocnb_stream_form */
    int16_t source_gpu;
    uint32_t queue;
    uint64_t id;     /* of a dispatch; an allocation's address */
    uint64_t amount; /* bytes; a dispatch's kernel id */
    uint64_t stream;
    uint32_t grid_x, grid_y, grid_z;
    uint32_t workgroup_x, workgroup_y, workgroup_z;
    uint32_t lds_bytes;
    uint32_t scratch_bytes;
} rocnb_detail;

typedef struct {
    uint8_t kind;
    uint8_t is_library;
    uint8_t is_collection;
    int32_t line;
    uint64_t key; /* a hash of this Python frame and its callers */
    uint64_t parent;
    uint64_t function;
    uint64_t file;
    uint64_t user_file; /* of the innermost frame of the user's among them */
    int32_t first_line;
} rocnb_frame;

enum rocnb_stream_form { ROCNB_STREAM_UNKNOWN, ROCNB_STREAM_NUMBER, ROCNB_STREAM_ADDRESS };

typedef struct {
    uint8_t kind;
    int32_t memcpy_kind;
    uint64_t correlation;
    int64_t bytes; /* -1 if not known */
    uint64_t group;
    uint32_t group_size;
} rocnb_transfer;

/* Of a call that captures, instantiates or launches a graph, and of a launch during a capture. */
typedef struct {
    uint8_t kind;
    uint64_t correlation;
    uint64_t handle;     /* the stream, graph or executable graph that the call was given */
    uint64_t made;       /* the graph or executable graph that it made of that */
    uint64_t work_items; /* of a launch, in whole workgroups */
} rocnb_graph_call;

typedef struct {
    uint8_t kind;
    uint32_t pass;
    uint64_t dispatch_id;
    uint64_t name;
    double value;
} rocnb_counter;

typedef struct {
    uint8_t kind;
    int8_t issued; /* -1 in a host-trap sample */
    uint8_t instruction_type;
    uint8_t stall_reason;
    int32_t gpu;
    uint64_t dispatch_id;
    int64_t time_ns;
    uint64_t code_object;
    uint64_t offset;
    uint64_t exec_mask;
    uint32_t workgroup_x, workgroup_y, workgroup_z;
} rocnb_sample;

typedef struct {
    uint8_t kind;
    uint8_t length;
    uint32_t offset;
    uint64_t key;
    uint8_t bytes[48];
} rocnb_text;

typedef struct {
    uint8_t kind;
    uint8_t topic;
    uint8_t is_text;
    uint64_t subject;
    uint64_t name;
    uint64_t value;
} rocnb_fact;

typedef struct {
    uint32_t sdk_version; /* 10000 major + 100 minor + patch; 0 until an SDK has found the tool */
    uint32_t hip_version;
    uint8_t configured;
    uint8_t hsa_seen;
    uint8_t rccl_seen; /* with a communicator of several ranks */
    uint8_t sampling_configured;
    uint8_t misses_queues; /* HSA had queues when the tool joined, and the SDK could not be shown them */
    uint8_t traces_only;   /* it joined late, and the SDK now cannot count or sample */
    int64_t hsa_started_ns;
    char sdk_path[1024];
    char failure[512]; /* the first thing that went wrong with tracing */
} rocnb_status;

typedef struct {
    uint32_t magic;
    int32_t pid;
    int64_t start_ns;
    int64_t end_ns; /* 0 if the process died */
    int64_t epoch_offset_ns;
    uint64_t limit_bytes;
    int32_t write_error; /* the errno that stopped recording; EFBIG at the limit */
    int32_t abandoned;   /* set from outside: nobody will read any more */
    uint64_t dispatches;
    uint64_t invalid_samples;
    uint64_t uncounted; /* dispatches whose counters were asked for and never came */
    uint64_t unmatched; /* dispatches that the pattern of kernels left out */
    uint8_t legacy_ranges_missed;
    char counting_failure[255];
    rocnb_status status;
    uint64_t barrier_waits; /* times that a launch was held up, lest the SDK hang the GPU */
} rocnb_header;

typedef struct {
    char gfx[32];
    char pci[16];
    char settings_folder[64]; /* in sysfs */
    uint32_t logical_node;
    uint8_t visible;
    uint8_t offers_host_trap;
    uint8_t offers_stochastic;
    uint8_t sampling_stochastic;
    uint8_t sampling_imposed;   /* by another process */
    uint64_t sampling_interval; /* 0 if this GPU is not sampled */
    char sampling_failure[128];
} rocnb_gpu;

/* Lines of words: "sdk PATH" for each installed SDK, "definitions FOLDER" if the SDK would not find those of
 * counters, and "NAME SDK|HIP FIRST FIXED GPUS" for each known issue. A child reads them from ROCNB_SETUP. */
void rocnb_set_up(const char *lines);
/* Before the SDK wakes. `sdk_path` is used only if the process has no ROCm of its own by then. */
void rocnb_register_tool(const char *sdk_path);
void rocnb_want_sampling(uint64_t interval);
void rocnb_want_counting(void);
/* HSA must have started. */
int rocnb_queues_may_exist(void);
/* For a process whose runtimes have started. Gives the SDK's status code. */
int rocnb_force(int hsa_has_started, uint32_t hip_version);
void rocnb_read_status(rocnb_status *status);
int rocnb_gpu_count(void);
const rocnb_gpu *rocnb_gpu_at(int gpu);
/* Part of the ELF file of a code object that this process loaded. Gives 0 if that is gone. */
int rocnb_read_code_object(uint64_t id, uint64_t offset, uint64_t size, char *to);

/* One capture: open, stop (nothing new is taken), wait until nothing is pending, close. */
int rocnb_open(const char *folder, uint64_t limit_bytes);
void rocnb_stop(void);
int64_t rocnb_pending(void);
int64_t rocnb_pending_on(int gpu);
void rocnb_close(void);
/* While `folder` is not NULL, a child forked from this process records itself there. */
void rocnb_follow_forks(const char *folder, uint64_t limit_bytes);
void rocnb_finish_standalone(void);
/* The same for a child that is to be a worker; see `workers.c`. */
void rocnb_keep_workers(const char *folder);
/* How many streams are collecting a graph. Synchronising a GPU would invalidate them all. */
int rocnb_stream_captures(void);

/* A plan is lines of words: "pass GFX NUMBER NAME,NAME", "maximum NAME", "force yes" and "kernels PATTERN".
 * These three give NULL, or what went wrong. */
const char *rocnb_start_counting(const char *plan);
const char *rocnb_start_sampling(void);
const char *rocnb_stop_sampling(void);
void rocnb_stop_counting(void);

typedef struct {
    const char *name;
    const char *description;
    const char *block;
    const char *expression;
} rocnb_counter_info;

int rocnb_counter_count(int gpu);
void rocnb_describe_counter(int gpu, int index, rocnb_counter_info *info);
int rocnb_counters_fit(int gpu, const char *names);
