/* libhsa-runtime64: GPUs that compute nothing. Work gets its times when it is submitted; a handler thread
 * reports it later. A wait ends with the kernel, before its report, but only after a copy's. */
#include "hsa.h"

#include <sys/mman.h>
#include <sys/queue.h>

struct pending {
    struct work work;
    uint64_t due;
    TAILQ_ENTRY(pending) link;
};

static struct queue {
    hsa_queue *ring;
    uint64_t free_at;
    int unreported_copies;
    struct work *_Atomic left_waiting;
} queues[GPUS][QUEUES];

static TAILQ_HEAD(line, pending) line = TAILQ_HEAD_INITIALIZER(line);
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int unreported;
static _Atomic pid_t owner;
static struct table table;
bool hsa_went_down;

static void sleep_until(uint64_t time) {
    uint64_t current = now(), wait = time <= current ? 0 : time - current;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    wait = (wait < 100000000 ? wait : 100000000) + until.tv_nsec;
    until = (struct timespec){until.tv_sec + wait / 1000000000, wait % 1000000000};
    pthread_cond_timedwait(&changed, &mutex, &until);
}

static void *report(void *argument UNUSED) {
    pthread_mutex_lock(&mutex);
    for (;;) {
        struct pending *next = TAILQ_FIRST(&line);
        if (!next || next->due > now()) {
            sleep_until(next ? next->due : NEVER);
            continue;
        }
        TAILQ_REMOVE(&line, next, link);
        pthread_mutex_unlock(&mutex);
        uint64_t lingering_us = setting("STANDIN_SLOW_HANDLER_US", 0);
        table.is_slowly_reporting = lingering_us;
        table.hooks->complete(&next->work);
        if (lingering_us) usleep(lingering_us);
        table.is_slowly_reporting = false;
        pthread_mutex_lock(&mutex);
        if (next->work.type != KERNEL) queues[next->work.device][next->work.queue].unreported_copies--;
        if (!--unreported || next->work.type != KERNEL) pthread_cond_broadcast(&changed);
        free(next);
    }
    return NULL;
}

static uint64_t free_at(int device, int queue) {
    uint64_t latest = 0;
    for (int i = 0; i < QUEUES; i++)
        if ((queue == EVERY_QUEUE || queue == i) && queues[device][i].free_at > latest)
            latest = queues[device][i].free_at;
    return latest;
}

static bool is_busy(int device) {
    HOLD(mutex);
    return free_at(device, EVERY_QUEUE) > now();
}

static void finish(void) {
    if (!gpu_is_usable()) return;
    HOLD(mutex);
    for (uint64_t deadline = now() + 2000000000; unreported && now() < deadline;) sleep_until(deadline);
}

static void start(void) {
    if (access("/dev/kfd", R_OK | W_OK)) return;
    owner = getpid();
    memfd_create("kfd", MFD_CLOEXEC); /* stays open, as the real device does */
    hsa_fill_table(&table);
    table.is_busy = is_busy;
    table.finish = finish;
    hand_over("hsa", 10000, &table);
    start_thread(report, NULL);
}

EXPORT int hsa_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (hsa_went_down && table.hooks) die("HSA was started again, and the SDK knows only its old agents");
    return gpu_is_usable() ? 0 : 0x1008;
}

/* The real one returns at once, and calls from the handler thread. */
EXPORT int hsa_amd_async_function(void (*callback)(void *), void *argument) {
    while (table.is_slowly_reporting) usleep(100);
    callback(argument);
    return 0;
}

EXPORT int hsa_system_get_info(int attribute UNUSED, uint16_t *value) {
    return owner ? *value = 1, 0 : 0x100B;
}

/* A forked child has no GPU. */
EXPORT bool gpu_is_usable(void) { return owner == getpid(); }

EXPORT const struct hooks *gpu_hooks(void) { return table.hooks; }

EXPORT void gpu_create_queue(int device, int queue) {
    HOLD(mutex);
    if (!queues[device][queue].ring) queues[device][queue].ring = ring_create(device);
}

static void schedule(struct work *work) {
    const char *stuck = text_setting("STANDIN_STUCK_KERNEL", NULL);
    uint64_t duration =
        work->type == KERNEL ? 1000 * setting("STANDIN_KERNEL_US", 2) : 1000 + work->bytes / 64;
    HOLD(mutex);
    uint64_t ready = free_at(work->device, work->serial ? EVERY_QUEUE : work->queue), current = now();
    work->start = ready > current ? ready : current;
    bool never = ready == NEVER || (stuck && work->type == KERNEL && strstr(work->kernel->name, stuck));
    queues[work->device][work->queue].free_at = work->end = never ? NEVER : work->start + duration;
}

static void report_later(const struct work *work) {
    struct pending *new = malloc(sizeof *new), *before;
    new->work = *work;
    new->due = work->end + (work->type == KERNEL ? 1000 * setting("STANDIN_LATE_US", 2000) : 0);
    HOLD(mutex);
    if (++unreported > (int)setting("STANDIN_COUNTED_BACKLOG", INT32_MAX) && work->serial)
        die("counted launches filled the ring, and ROCr slept for good");
    if (work->type != KERNEL) queues[work->device][work->queue].unreported_copies++;
    TAILQ_FOREACH_REVERSE(before, &line, line, link)
        if (before->due <= new->due) break;
    if (before) {
        TAILQ_INSERT_AFTER(&line, before, new, link);
    } else {
        TAILQ_INSERT_HEAD(&line, new, link);
        pthread_cond_broadcast(&changed);
    }
}

static void process(struct work work) {
    struct queue *queue = &queues[work.device][work.queue];
    if (work.type == KERNEL) table.api.core->queue_add_write_index(queue->ring, 1);
    const struct hooks *hooks = work.type == COPY || queue->ring->is_followed ? table.hooks : NULL;
    if (hooks) hooks->enqueue(&work);
    schedule(&work);
    if (work.type == KERNEL) ring_write(queue->ring, work.end, !work.is_batched);
    if (!work.traced || work.end == NEVER) return;
    hooks->scheduled(&work);
    report_later(&work);
}

/* Whichever thread rings a queue's doorbell processes every packet on it, so the SDK takes another thread's
 * kernel for its own. A launch of STANDIN_OVERTAKEN_BLOCKS blocks waits to meet that fate. */
EXPORT void gpu_submit(struct work work) {
    gpu_create_queue(work.device, work.queue);
    struct queue *queue = &queues[work.device][work.queue];
    if (work.type == KERNEL && work.groups[0] == setting("STANDIN_OVERTAKEN_BLOCKS", 0)) {
        HOLD(mutex);
        for (queue->left_waiting = &work; queue->left_waiting;) sleep_until(NEVER);
        return;
    }
    if (queue->left_waiting) {
        process(*queue->left_waiting);
        HOLD(mutex);
        queue->left_waiting = NULL;
        pthread_cond_broadcast(&changed);
    }
    process(work);
}

EXPORT void gpu_wait(int device, int queue) {
    HOLD(mutex);
    for (uint64_t end = free_at(device, queue); now() < end;) sleep_until(end);
    for (int i = 0; i < QUEUES; i++)
        while ((queue == EVERY_QUEUE || queue == i) && queues[device][i].unreported_copies)
            sleep_until(NEVER);
}
