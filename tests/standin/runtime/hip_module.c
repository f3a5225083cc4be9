/* libamdhip64: modules and launches. An image is a real AMDGPU ELF, or the stand-in hiprtc's list of names.
 */
#include <elf.h>

#include "hip.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct kernel *add_kernel(struct code *code, struct kernel kernel) {
    code->kernels = realloc(code->kernels, (code->kernel_count + 1) * sizeof kernel);
    kernel.code = code;
    code->kernels[code->kernel_count] = kernel;
    return &code->kernels[code->kernel_count++];
}

/* A listed kernel has scratch or LDS if its name says so. */
static void read_names(struct code *code, const char *names) {
    code->image_size = strlen(names) + 1;
    for (const char *name = strchr(names, '\n') + 1, *end; (end = strchr(name, '\n')); name = end + 1) {
        uint64_t at = 0x100 * code->kernel_count;
        struct kernel *kernel = add_kernel(
            code,
            (struct kernel){
                .descriptor = at, .entry = 0x1000 + at, .kernarg = 32, .sgprs = 16, .vgprs = 12, .agprs = 4});
        if (asprintf(&kernel->name, "%.*s.kd", (int)(end - name), name) < 0) die("out of memory");
        kernel->scratch = strstr(kernel->name, "scratch") ? 256 : 0;
        kernel->lds = strstr(kernel->name, "lds") ? 1024 : 0;
    }
    code->load_size = 0x1000 + 0x100 * code->kernel_count;
}

static void read_descriptor(struct kernel *kernel, const char *bytes) {
    struct {
        uint32_t lds, scratch, kernarg, reserved;
        int64_t to_entry;
        uint32_t more_reserved[5], rsrc3, rsrc1, rsrc2;
        uint16_t properties;
    } it;
    memcpy(&it, bytes, sizeof it);
    bool wave32 = it.properties >> 10 & 1;
    uint32_t vector_registers = ((it.rsrc1 & 63) + 1) * 8;
    kernel->entry = kernel->descriptor + it.to_entry;
    kernel->lds = it.lds, kernel->scratch = it.scratch, kernel->kernarg = it.kernarg;
    kernel->sgprs = wave32 ? 128 : ((it.rsrc1 >> 6 & 15) / 2 + 1) * 16;
    kernel->vgprs = wave32 ? vector_registers : ((it.rsrc3 & 63) + 1) * 4;
    kernel->agprs = vector_registers - kernel->vgprs;
}

static void read_elf(struct code *code, const char *image) {
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Shdr *sections = (const void *)(image + header->e_shoff), *end = sections + header->e_shnum;
    code->image_size = (const char *)end - image;
    for (const Elf64_Shdr *it = sections; it < end; it++) {
        if (it->sh_addr && it->sh_addr + it->sh_size > code->load_size)
            code->load_size = it->sh_addr + it->sh_size;
        for (size_t i = 0; it->sh_type == SHT_DYNSYM && i < it->sh_size / sizeof(Elf64_Sym); i++) {
            const Elf64_Sym *symbol = (const Elf64_Sym *)(image + it->sh_offset) + i;
            const char *name = image + sections[it->sh_link].sh_offset + symbol->st_name;
            if (strcmp(strrchr(name, '.') ?: "", ".kd")) continue;
            const Elf64_Shdr *home = &sections[symbol->st_shndx];
            read_descriptor(
                add_kernel(code, (struct kernel){.name = strdup(name), .descriptor = symbol->st_value}),
                image + home->sh_offset + (symbol->st_value - home->sh_addr));
        }
    }
}

static struct code *read_image(const char *image) {
    bool is_elf = !strncmp(image, ELFMAG, SELFMAG);
    if (!is_elf && strncmp(image, "stand-in\n", 9)) return NULL;
    struct code *code = calloc(1, sizeof *code);
    (is_elf ? read_elf : read_names)(code, image);
    code->image = memcpy(malloc(code->image_size), image, code->image_size);
    return code;
}

/* Announced once for each GPU, to whoever listens at that moment. */
void load_on(struct code *code, int device) {
    HOLD(mutex);
    if (!code->loaded[device]) code->loaded[device] = gpu_load(code, device);
}

static struct kernel *find_kernel(struct code *code, const char *name) {
    for (struct kernel *it = code->kernels; it < code->kernels + code->kernel_count; it++)
        if (strlen(it->name) == strlen(name) + 3 && !strncmp(it->name, name, strlen(name))) return it;
    return NULL;
}

struct kernel *builtin_kernel(const char *name) {
    static struct code *code;
    HOLD(mutex);
    if (!code) code = read_image("stand-in\n__amd_rocclr_copyBuffer\n__amd_rocclr_fillBufferAligned\n");
    return find_kernel(code, name);
}

EXPORT int hipModuleLoadData(struct code **code, const void *image) {
    API(hipModuleLoadData, );
    if (!(*code = read_image(image))) RETURN(INVALID_IMAGE);
    load_on(*code, current_device);
    RETURN(0);
}

EXPORT int hipModuleGetFunction(struct kernel **kernel, struct code *code, const char *name) {
    API(hipModuleGetFunction, );
    RETURN((*kernel = find_kernel(code, name)) ? 0 : NOT_FOUND);
}

EXPORT const char *hipKernelNameRef(const struct kernel *kernel) {
    static __thread char name[256];
    if (!kernel) return NULL;
    snprintf(name, sizeof name, "%.*s", (int)strlen(kernel->name) - 3, kernel->name);
    return name;
}

EXPORT int hipModuleUnload(struct code *code) {
    API(hipModuleUnload, );
    for (int device = 0; device < GPUS; device++)
        if (code->loaded[device]) gpu_unload(code->loaded[device]);
    memset(code->image, 0xdd, code->image_size);
    for (size_t i = 0; i < code->kernel_count; i++) free(code->kernels[i].name);
    free(code->kernels);
    free(code->image);
    free(code);
    RETURN(0);
}

EXPORT int hipModuleLaunchKernel(struct kernel *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned lds, struct stream *stream,
                                 void **parameters, void **extra) {
    API(hipModuleLaunchKernel, ON(stream),
        ARGS(hipModuleLaunchKernel, kernel, .gridDimX = gx, gy, gz, bx, by, bz, lds, .stream = stream,
             parameters, extra));
    if (!kernel || !gx || !gy || !gz || !bx || !by || !bz || bx * by * bz > 1024) RETURN(INVALID_VALUE);
    submit(stream,
           (struct work){
               .kernel = kernel, .groups = {gx, gy, gz}, .group_size = {bx, by, bz}, .dynamic_lds = lds});
    RETURN(0);
}
