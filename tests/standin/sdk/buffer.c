/* Double buffers, and the threads on which their callbacks run. */
#include "sdk.h"

enum { MOST_BUFFERS = 32, MOST_THREADS = 16, FIRST_BUFFER = 500 };
typedef void buffer_callback(uint64_t context, uint64_t buffer, record_header **, size_t, void *,
                             uint64_t dropped);

static struct buffer {
    uint64_t context, id, thread;
    size_t watermark;
    bool is_lossless;
    buffer_callback *callback;
    void *data;
    unsigned current;
    struct half {
        char *bytes;
        record_header *headers;
        size_t size, used, count;
        uint64_t ticket; /* its place in the line for delivery; 0 while it is being filled */
    } halves[2];
} buffers[MOST_BUFFERS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_size_t buffer_count;
static uint64_t thread_count = 1, tickets;
static bool is_running[MOST_THREADS];

struct buffer *find_buffer(uint64_t id) {
    return id >= FIRST_BUFFER && id - FIRST_BUFFER < buffer_count ? &buffers[id - FIRST_BUFFER] : NULL;
}

bool belongs_to(const struct buffer *buffer, const struct context *context) {
    return buffer && buffer->context == context->id;
}

/* The records die when the callback returns. */
static void deliver(struct buffer *buffer, struct half *half) {
    if (!half->count) return;
    record_header **pointers = malloc(half->count * sizeof *pointers);
    for (size_t i = 0; i < half->count; i++) pointers[i] = &half->headers[i];
    buffer->callback(buffer->context, buffer->id, pointers, half->count, buffer->data, 0);
    memset(half->bytes, 0xdd, half->used);
    free(pointers);
}

static void *serve(void *thread) {
    pthread_mutex_lock(&mutex);
    for (;;) {
        struct buffer *owner = NULL;
        struct half *next = NULL;
        for (struct buffer *it = buffers; it < buffers + buffer_count; it++)
            for (struct half *half = it->halves; it->thread == (uintptr_t)thread && half < it->halves + 2;
                 half++)
                if (half->ticket && (!next || half->ticket < next->ticket)) owner = it, next = half;
        if (!next) {
            pthread_cond_wait(&changed, &mutex);
            continue;
        }
        pthread_mutex_unlock(&mutex);
        deliver(owner, next);
        pthread_mutex_lock(&mutex);
        next->ticket = next->used = next->count = 0;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static void wake(struct buffer *buffer) {
    if (!is_running[buffer->thread]) start_thread(serve, (void *)buffer->thread);
    is_running[buffer->thread] = true;
    pthread_cond_broadcast(&changed);
}

/* Waits until the half to be filled is not being delivered. */
static struct half *open_half(struct buffer *buffer) {
    while (buffer->halves[buffer->current].ticket) wake(buffer), pthread_cond_wait(&changed, &mutex);
    return &buffer->halves[buffer->current];
}

static struct half *switch_halves(struct buffer *buffer) {
    struct half *half = open_half(buffer);
    half->ticket = ++tickets;
    buffer->current ^= 1;
    wake(buffer);
    return half;
}

void emplace(struct buffer *buffer, int category, int kind, const void *record, size_t size) {
    HOLD(mutex);
    struct half *half;
    while (half = open_half(buffer), half->used + size > half->size) {
        if (!buffer->is_lossless) return;
        if (!half->used) die("a record is larger than its buffer");
        switch_halves(buffer);
    }
    half->headers[half->count++] =
        (record_header){category, kind, memcpy(half->bytes + half->used, record, size)};
    half->used += size;
    if (half->used >= buffer->watermark) switch_halves(buffer);
}

EXPORT int rocprofiler_flush_buffer(uint64_t id) {
    MAY_FAIL();
    if (setting("STANDIN_FLUSH_HANGS", 0)) hang();
    struct buffer *buffer = find_buffer(id);
    if (!buffer) return STATUS_ERROR_BUFFER_NOT_FOUND;
    if (finalized > 0) {
        fputs("E0101 00:00:00.000000 buffer.cpp:1] ignoring rocprofiler buffer flush after finalization\n",
              stderr);
        return STATUS_ERROR_FINALIZED;
    }
    int status = drain_samples(buffer);
    if (status) return status;
    HOLD(mutex);
    struct half *half = switch_halves(buffer);
    for (uint64_t ticket = half->ticket; half->ticket == ticket;) pthread_cond_wait(&changed, &mutex);
    return STATUS_SUCCESS;
}

static void before_fork(void) { pthread_mutex_lock(&mutex); }
static void in_parent(void) { pthread_mutex_unlock(&mutex); }
static void in_child(void) {
    memset(is_running, 0, sizeof is_running);
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_unlock(&mutex);
}

/* A buffer that discards has no second half, yet a flush switches to it. */
EXPORT int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int policy,
                                     buffer_callback *callback, void *data, uint64_t *id) {
    MAY_FAIL();
    ONLY_IN_INITIALIZE();
    if (find_buffer(*id)) return STATUS_ERROR_SERVICE_ALREADY_CONFIGURED;
    if (buffer_count == MOST_BUFFERS) return STATUS_ERROR_BUFFER_NOT_FOUND;
    if (!buffer_count) pthread_atfork(before_fork, in_parent, in_child);
    struct buffer *buffer = &buffers[buffer_count];
    *buffer = (struct buffer){.context = context,
                              .id = *id = FIRST_BUFFER + buffer_count,
                              .watermark = watermark,
                              .is_lossless = policy == BUFFER_POLICY_LOSSLESS,
                              .callback = callback,
                              .data = data};
    for (int i = 0; i <= buffer->is_lossless; i++)
        buffer->halves[i] =
            (struct half){malloc(size), calloc(size / 8, sizeof(record_header)), .size = size};
    buffer_count++;
    return STATUS_SUCCESS;
}

EXPORT int rocprofiler_create_callback_thread(uint64_t *thread) {
    MAY_FAIL();
    if (initialized > 0) return STATUS_ERROR_CONFIGURATION_LOCKED;
    if (thread_count == MOST_THREADS) return STATUS_ERROR;
    return *thread = thread_count++, STATUS_SUCCESS;
}

EXPORT int rocprofiler_assign_callback_thread(uint64_t id, uint64_t thread) {
    MAY_FAIL();
    if (initialized > 0) return STATUS_ERROR_CONFIGURATION_LOCKED;
    if (thread >= thread_count) return STATUS_ERROR_THREAD_NOT_FOUND;
    if (!find_buffer(id)) return STATUS_ERROR_BUFFER_NOT_FOUND;
    return find_buffer(id)->thread = thread, STATUS_SUCCESS;
}
