/* Reading the launching line from a thread's own frames.
 *
 * The thread is inside a HIP call and may not hold the GIL, but its frames cannot change until it
 * returns. So they are only read: no reference is counted and no object is made. */
#include <patchlevel.h>

#define KNOWN_FRAMES (PY_VERSION_HEX >= 0x030A0000 && PY_VERSION_HEX < 0x03100000)
#if KNOWN_FRAMES && PY_VERSION_HEX >= 0x030B0000
#define Py_BUILD_CORE_MODULE
#endif

#include "lines.h"

#if KNOWN_FRAMES && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)

#include <stdatomic.h>

#pragma GCC diagnostic ignored "-Wunused-parameter" /* in Python's internal headers */
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#if PY_VERSION_HEX >= 0x030B0000
typedef _PyInterpreterFrame frame;
#define PREVIOUS(f) ((f)->previous)
#define INSTRUCTION(f) _PyInterpreterFrame_LASTI(f)
#define IS_RUNNING(f) (!_PyFrame_IsIncomplete(f))
#else
typedef PyFrameObject frame;
#define PREVIOUS(f) ((f)->f_back)
#define INSTRUCTION(f) ((f)->f_lasti)
#define IS_RUNNING(f) true
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define TOP(state) ((state)->current_frame)
#define CODE(f) _PyFrame_GetCode(f)
#elif PY_VERSION_HEX >= 0x030B0000
#define TOP(state) ((state)->cframe->current_frame)
#define CODE(f) ((f)->f_code)
#else
#define TOP(state) ((state)->frame)
#define CODE(f) ((f)->f_code)
#endif

/* Other threads may be reading these as a capture ends, so they are copies that are never freed. */
typedef struct {
    size_t length;
    char bytes[1024];
} text;

static text cell_file, cell_function, library_prefixes[32];
static size_t prefix_count;

static size_t byte_length(PyObject *string) {
    return (size_t)PyUnicode_GET_LENGTH(string) * PyUnicode_KIND(string);
}

static void copy_text(text *copy, PyObject *string) {
    copy->length = byte_length(string) <= sizeof copy->bytes ? byte_length(string) : 0;
    memcpy(copy->bytes, PyUnicode_DATA(string), copy->length);
}

static bool starts_with(PyObject *string, const text *prefix) {
    return prefix->length && byte_length(string) >= prefix->length &&
           !memcmp(PyUnicode_DATA(string), prefix->bytes, prefix->length);
}

static bool equals(PyObject *string, const text *other) {
    return byte_length(string) == other->length && starts_with(string, other);
}

static bool is_library(PyObject *file) {
    for (size_t i = 0; i < prefix_count; i++)
        if (starts_with(file, &library_prefixes[i])) return true;
    return false;
}

/* Python's own encoder allocates, which needs the GIL. */
static label label_of_string(PyObject *string, char *buffer, size_t size) {
    if (PyUnicode_IS_ASCII(string)) return label_of(PyUnicode_DATA(string), byte_length(string));
    size_t used = 0;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(string) && used + 4 <= size; i++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(string, i);
        int rest = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        buffer[used++] = (char)(rest ? 0xff80u >> rest | character >> 6 * rest : character);
        while (rest--) buffer[used++] = (char)(0x80 | (character >> 6 * rest & 0x3f));
    }
    return label_of(buffer, used);
}

/* Decoding a line table takes longer than the rest of a record. A code object's address may be used again
 * for another, so an answer is remembered with all that it was worked out from. */
typedef struct {
    atomic_flag busy;
    int instruction, first_line, line;
    size_t table_size;
    char *table;
} remembered_line;

static int32_t line_of(frame *running) {
    static remembered_line remembered[1024];
    PyCodeObject *code = CODE(running);
    int instruction = INSTRUCTION(running);
    const char *table = PyBytes_AS_STRING(code->co_linetable);
    size_t size = (size_t)PyBytes_GET_SIZE(code->co_linetable);
    remembered_line *last =
        &remembered[((uintptr_t)code / 16 * 31 + (unsigned)instruction) % Py_ARRAY_LENGTH(remembered)];
    if (atomic_flag_test_and_set_explicit(&last->busy, memory_order_acquire))
        return Py_MAX(PyCode_Addr2Line(code, instruction * 2), 0);
    if (!last->table || last->instruction != instruction || last->first_line != code->co_firstlineno ||
        last->table_size != size || memcmp(last->table, table, size)) {
        free(last->table);
        if ((last->table = malloc(size))) memcpy(last->table, table, size);
        last->instruction = instruction, last->first_line = code->co_firstlineno, last->table_size = size;
        last->line = PyCode_Addr2Line(code, instruction * 2);
    }
    int line = last->line;
    atomic_flag_clear_explicit(&last->busy, memory_order_release);
    return Py_MAX(line, 0);
}

static void locate(python_site *site, char *buffer, size_t size) {
    PyThreadState *state = PyGILState_GetThisThreadState();
    PyObject *last_library = NULL;
    for (frame *running = state ? TOP(state) : NULL; running; running = PREVIOUS(running)) {
        if (!IS_RUNNING(running)) continue;
        PyObject *file = CODE(running)->co_filename;
        bool is_cell = equals(file, &cell_file) && equals(CODE(running)->co_name, &cell_function);
        if (is_cell) site->cell_line = line_of(running);
        if (!site->file.length && (is_cell || (file != last_library && !is_library(file)))) {
            site->file = label_of_string(file, buffer, size);
            site->line = is_cell ? site->cell_line : line_of(running);
        }
        if (is_cell) return;
        last_library = file;
    }
}

static int answer(void *unused) {
    (void)unused;
    tool->answer();
    return 0;
}

static bool ask(void) { return Py_AddPendingCall(answer, NULL) == 0; }

PyObject *watch_lines(PyObject *module, PyObject *arguments) {
    static const python_hooks hooks = {locate, ask};
    (void)module;
    PyObject *file, *function, *prefixes;
    if (!PyArg_ParseTuple(arguments, "UUO!", &file, &function, &PyTuple_Type, &prefixes)) return NULL;
    copy_text(&cell_file, file);
    copy_text(&cell_function, function);
    prefix_count = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(prefixes) && prefix_count < Py_ARRAY_LENGTH(library_prefixes);
         i++)
        if (PyUnicode_Check(PyTuple_GET_ITEM(prefixes, i)))
            copy_text(&library_prefixes[prefix_count++], PyTuple_GET_ITEM(prefixes, i));
    tool->set_hooks(&hooks);
    Py_RETURN_TRUE;
}

#else

PyObject *watch_lines(PyObject *module, PyObject *arguments) {
    (void)module, (void)arguments;
    Py_RETURN_FALSE;
}

#endif

PyObject *unwatch_lines(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    tool->set_hooks(NULL);
    Py_RETURN_NONE;
}
