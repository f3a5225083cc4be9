/* libhiprtc: "compiles" a source to the list of its kernels' names, mangled well enough to demangle. */
#include <ctype.h>

#include "common.h"

enum { INVALID_INPUT = 3, COMPILATION = 6, NAME_EXPRESSION_NOT_VALID = 10, MOST_EXPRESSIONS = 64 };

struct program {
    char *source, *code, *expressions[MOST_EXPRESSIONS], *lowered[MOST_EXPRESSIONS];
    const char *log;
    size_t code_size, count;
};

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum(text[length]) || text[length] == '_') length++;
    return length;
}

/* Each of a list of types or numbers, which ends at ')' or '>'. An unknown type is the template's first. */
static void mangle_list(FILE *out, const char *list) {
    static const char *const types[][2] = {{"unsigned", "j"}, {"size_t", "m"}, {"long", "l"},
                                           {"float", "f"},    {"double", "d"}, {"char", "c"},
                                           {"bool", "b"},     {"int", "i"},    {"void", "v"}};
    for (list += strspn(list, " \n"); *list != ')' && *list != '>'; list += strspn(list, ", \n")) {
        char *item = strndup(list, strcspn(list, ",)>"));
        const char *code = NULL;
        for (size_t i = 0; i < COUNT(types) && !code; i++) {
            const char *found = strstr(item, types[i][0]);
            if (found && (found == item || found[-1] == ' ') && word_length(found) == strlen(types[i][0]))
                code = types[i][1];
        }
        if (strchr(item, '*')) fputs(strstr(item, "const ") ? "PK" : "P", out);
        isdigit(*item) ? fprintf(out, "Li%dE", atoi(item)) : fputs(code ?: "T_", out);
        list += strlen(item);
        free(item);
    }
}

static char *mangle(const char *name, const char *template_arguments) {
    char *text;
    size_t size, length = word_length(name);
    FILE *out = open_memstream(&text, &size);
    const char *parameters = strchr(name, '(') + 1;
    fprintf(out, "_Z%zu%.*s", length, (int)length, name);
    if (template_arguments) fputc('I', out), mangle_list(out, template_arguments + 1), fputs("Ev", out);
    mangle_list(out, *parameters == ')' ? "void)" : parameters);
    fclose(out);
    return text;
}

/* Whether `word` comes between the end of the declaration before and `keyword`. */
static bool is_declared(const char *source, const char *keyword, const char *word) {
    const char *start = keyword;
    while (start > source && !strchr(";}", start[-1])) start--;
    return memmem(start, keyword - start, word, strlen(word));
}

static void list_kernel(struct program *program, FILE *out, const char *keyword) {
    const char *name = strstr(keyword, "void") + 4;
    name += strspn(name, " \n");
    if (!strncmp(name, "__launch_bounds__", 17)) name = strchr(name, ')') + 1, name += strspn(name, " \n");
    size_t length = word_length(name);
    bool is_template = is_declared(program->source, keyword, "template");
    char *plain =
        is_declared(program->source, keyword, "extern \"C\"") ? strndup(name, length) : mangle(name, NULL);
    if (!is_template) fprintf(out, "%s\n", plain);
    for (size_t i = 0; i < program->count; i++) {
        const char *wanted = program->expressions[i] + (*program->expressions[i] == '&');
        if (word_length(wanted) != length || strncmp(wanted, name, length)) continue;
        program->lowered[i] = is_template ? mangle(name, strchr(wanted, '<')) : strdup(plain);
        if (is_template) fprintf(out, "%s\n", program->lowered[i]);
    }
    free(plain);
}

EXPORT int hiprtcCreateProgram(struct program **program, const char *source, const char *name UNUSED,
                               int headers UNUSED, const char **texts UNUSED, const char **names UNUSED) {
    *program = calloc(1, sizeof **program);
    (*program)->source = strdup(source);
    (*program)->log = "";
    return 0;
}

EXPORT int hiprtcAddNameExpression(struct program *program, const char *expression) {
    if (program->count == MOST_EXPRESSIONS) return INVALID_INPUT;
    program->expressions[program->count++] = strdup(expression);
    return 0;
}

EXPORT int hiprtcCompileProgram(struct program *program, int count UNUSED, const char **options UNUSED) {
    if (strstr(program->source, "#error")) return program->log = "error: #error directive", COMPILATION;
    FILE *out = open_memstream(&program->code, &program->code_size);
    fputs("stand-in\n", out);
    for (const char *at = program->source; (at = strstr(at, "__global__")); at++)
        list_kernel(program, out, at);
    return fclose(out);
}

EXPORT int hiprtcGetLoweredName(struct program *program, const char *expression, const char **name) {
    for (size_t i = 0; i < program->count; i++)
        if (!strcmp(program->expressions[i], expression) && (*name = program->lowered[i])) return 0;
    return NAME_EXPRESSION_NOT_VALID;
}

EXPORT int hiprtcGetCodeSize(struct program *program, size_t *size) {
    return *size = program->code_size + 1, 0;
}
EXPORT int hiprtcGetCode(struct program *program, char *code) { return strcpy(code, program->code), 0; }
EXPORT int hiprtcGetProgramLogSize(struct program *program, size_t *size) {
    return *size = strlen(program->log), 0;
}
EXPORT int hiprtcGetProgramLog(struct program *program, char *log) {
    return memcpy(log, program->log, strlen(program->log)), 0;
}
EXPORT const char *hiprtcGetErrorString(int error) {
    return error ? "HIPRTC_ERROR_COMPILATION" : "HIPRTC_SUCCESS";
}

EXPORT int hiprtcDestroyProgram(struct program **program) {
    for (size_t i = 0; i < (*program)->count; i++)
        free((*program)->expressions[i]), free((*program)->lowered[i]);
    free((*program)->source);
    free((*program)->code);
    free(*program);
    return 0;
}
