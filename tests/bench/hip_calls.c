/* Times one HIP function in a loop: as a program (LIBRARY FUNCTION COUNT), or through `time_calls`. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The best of twenty batches, in nanoseconds a call. The function takes at most a pointer to fill. */
double time_calls(const char *library, const char *function, long count) {
    int (*call)(int *) = dlsym(dlopen(library, RTLD_LAZY), function);
    int result;
    double best = 1e9;
    for (int batch = 0; batch < 20; batch++) {
        double start = seconds();
        for (long i = 0; i < count / 20; i++) call(&result);
        double each = (seconds() - start) / (count / 20);
        if (each < best) best = each;
    }
    return best * 1e9;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    double each = time_calls(arguments[1], arguments[2], atol(arguments[3]));
    printf("[%f, %f]\n", each, seconds());
}
