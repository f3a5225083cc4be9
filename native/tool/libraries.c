/* Finding the ROCm libraries that this process already uses. */
#include "internal.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

typedef struct {
    const char *prefix;
    char *path;
} search;

static int match(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    search *sought = argument;
    const char *slash = strrchr(info->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : info->dlpi_name, sought->prefix, strlen(sought->prefix))) return 0;
    snprintf(sought->path, PATH_MAX, "%s", info->dlpi_name);
    return 1;
}

bool library_mapped(const char *file_prefix, char path[PATH_MAX]) {
    return dl_iterate_phdr(match, &(search){file_prefix, path});
}

void *library_in_use(const char *file_prefix) {
    char path[PATH_MAX];
    return library_mapped(file_prefix, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static bool sdk_beside(const char *neighbour, char path[PATH_MAX]) {
    static const char *const names[] = {"librocprofiler-sdk.so", "librocprofiler-sdk.so.1",
                                        "librocprofiler-sdk.so.0"};
    char *slash = library_mapped(neighbour, path) ? strrchr(path, '/') : NULL;
    for (size_t i = 0; slash && i < LENGTH(names); i++) {
        snprintf(slash, (size_t)(path + PATH_MAX - slash), "/%s", names[i]);
        if (!access(path, R_OK)) return true;
    }
    return false;
}

void *library_open_sdk(const char *fallback, bool *is_fallback) {
    char path[PATH_MAX];
    *is_fallback = !library_mapped("librocprofiler-sdk.so", path) && !sdk_beside("libamdhip64.so", path) &&
                   !sdk_beside("libhsa-runtime64.so", path);
    if (*is_fallback && !*fallback)
        return status_fail("no rocprofiler-sdk lies beside the HIP runtime in use"), NULL;
    /* Local, because the SDK's own LLVM would otherwise be bound to Triton's calls, and crash. */
    void *library = dlopen(*is_fallback ? fallback : path, RTLD_LAZY | RTLD_LOCAL);
    if (!library) status_fail("rocprofiler-sdk could not be loaded: %s", dlerror());
    return library;
}
