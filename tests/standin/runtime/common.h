/* What every part of the stand-in needs: the clock, settings from the environment, and ways to fail. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "abi.h"

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NEVER UINT64_MAX

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline const char *text_setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static inline uint64_t setting(const char *name, uint64_t otherwise) {
    const char *value = text_setting(name, NULL);
    if (!value) return otherwise;
    bool yes = !strcasecmp(value, "true") || !strcasecmp(value, "on") || !strcasecmp(value, "yes");
    return yes ? 1 : strtoull(value, NULL, 0);
}

/* Where the real library aborts or throws. */
static inline _Noreturn void die(const char *why) {
    fprintf(stderr, "F0101 00:00:00.000000 stand-in] %s\n", why);
    abort();
}

/* As in a real wait on the GPU, a signal does not end it. */
static inline _Noreturn void hang(void) {
    for (;;) pause();
}

static inline void start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument)) die("cannot start a thread");
    pthread_detach(thread);
}

static inline void unlock_at_exit(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

/* Holds a mutex until the end of the block. */
#define HOLD(mutex)                                                         \
    __attribute__((cleanup(unlock_at_exit))) pthread_mutex_t *held UNUSED = \
        (pthread_mutex_lock(&(mutex)), &(mutex))
