/* Preloaded, it fills the disk for whoever reserves space past STANDIN_DISK_BYTES of a file. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

#include "common.h"

EXPORT int posix_fallocate64(int file, off64_t offset, off64_t size) {
    if ((uint64_t)(offset + size) > setting("STANDIN_DISK_BYTES", NEVER)) return ENOSPC;
    return ((__typeof__(posix_fallocate64) *)dlsym(RTLD_NEXT, "posix_fallocate64"))(file, offset, size);
}

EXPORT int posix_fallocate(int file, off_t offset, off_t size) {
    return posix_fallocate64(file, offset, size);
}
