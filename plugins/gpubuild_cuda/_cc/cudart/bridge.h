// Starts Python, calls gpubuild_runtime._cudart in it, and keeps CUDA's error states.

namespace {

typedef long long Word;

// Runs a method of the Python side. Its results take the place of its arguments.
int (*serve)(const char* method, Word* words, int count);
__thread cudaError_t last_error;
cudaError_t fatal_error;

template <class F> F* python(void* library, const char* name) { return (F*)dlsym(library, name); }

// Asks the Python that GPUBUILD_PYTHON names where its shared library is.
void find_library(char* path, int room) {
    FILE* answer = popen(
        "\"$GPUBUILD_PYTHON\" -I -c \"import glob, sysconfig; print(end=min(glob.glob("
        "'{LIBDIR}/libpython{LDVERSION}.so*'.format_map(sysconfig.get_config_vars()))))\"", "r");
    if (!answer || !fgets(path, room, answer)) snprintf(path, room, "libpython");
    if (answer) pclose(answer);
}

void start() {
    char path[4096] = LIBPYTHON;
    const char* interpreter = getenv("GPUBUILD_PYTHON");
    bool has_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized");  // As in a library that Python has loaded.
    if (!interpreter) interpreter = PYTHON;
    else if (!has_python) find_library(path, sizeof path);
    void* library = dlopen(has_python ? nullptr : path, RTLD_NOW | RTLD_GLOBAL);
    if (!library) fprintf(stderr, "gpubuild: cannot load Python (%s); see GPUBUILD_PYTHON\n", dlerror()), exit(1);
    bool is_ours = !python<int()>(library, "Py_IsInitialized")();
    if (is_ours) {
        char* locale = strdup(setlocale(LC_CTYPE, nullptr));
        wchar_t* name = python<wchar_t*(const char*, size_t*)>(library, "Py_DecodeLocale")(interpreter, nullptr);
        python<void(const wchar_t*)>(library, "Py_SetProgramName")(name);
        python<void(int)>(library, "Py_InitializeEx")(0);
        python<void*()>(library, "PyEval_SaveThread")();
        setlocale(LC_CTYPE, locale), free(locale);
    }
    char code[256];
    snprintf(code, sizeof code,
             "__import__('os').environ.setdefault('OPENBLAS_NUM_THREADS', '1');"
             "__import__('gpubuild_runtime._cudart.server', fromlist=['_']).start(%p)", (void*)&serve);
    int state = python<int()>(library, "PyGILState_Ensure")();
    if (python<int(const char*, void*)>(library, "PyRun_SimpleStringFlags")(code, nullptr))
        fprintf(stderr, "gpubuild: this program needs gpubuild in %s\n", interpreter), exit(1);
    python<void(int)>(library, "PyGILState_Release")(state);
    // A driver's threads may still be compiling or running when the program's own code ends.
    if (is_ours) atexit([] { serve("finish", nullptr, 0); });
}

cudaError_t noted(cudaError_t error) {
    if (error && error != cudaErrorNotReady) last_error = error;
    return error;
}

// What a call gives. The codes from 700 on are those that CUDA keeps giving until a reset.
struct Reply {
    cudaError_t error;
    Word words[16];
    operator cudaError_t() const { return error; }
    template <class... T> cudaError_t into(T*... places) const {
        if (error) return error;
        int k = 0;
        return (places && ...) ? ((*places = (T)words[k++]), ..., cudaSuccess) : noted(cudaErrorInvalidValue);
    }
};

// A module, kernel or variable that Python has yet to hear of. As in CUDA, nothing starts before the
// program's first call, so until then it may fork, and `malloc` gives it pages that nobody has used.
struct Registration { const char* method; Word words[3]; int count; Registration* next; };
Registration *waiting, **last_waiting = &waiting;
bool starts_early;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

template <class... A> void add(const char* method, A... given) {
    Registration* made = (Registration*)malloc(sizeof(Registration));
    *made = {method, {(Word)given...}, sizeof...(A)};
    pthread_mutex_lock(&lock);
    *last_waiting = made, last_waiting = &made->next;
    pthread_mutex_unlock(&lock);
}

// One call at a time. Drivers use `rand`, so they get a state of their own, and leave the program's alone.
void request(const char* method, Reply& reply, int count) {
    static int ours[32];
    pthread_mutex_lock(&lock);
    char* programs = serve ? setstate((char*)ours) : initstate(getpid(), (char*)ours, sizeof ours);
    if (!serve) start();
    while (Registration* next = waiting) {
        noted((cudaError_t)serve(next->method, next->words, next->count));
        waiting = next->next, free(next);
    }
    last_waiting = &waiting;
    reply.error = fatal_error ? fatal_error : (cudaError_t)serve(method, reply.words, count);
    if (reply.error >= cudaErrorIllegalAddress) fatal_error = reply.error;
    setstate(programs);
    pthread_mutex_unlock(&lock);
}

template <class... A> Reply call(const char* method, A... given) {
    Reply reply = {cudaSuccess, {(Word)given...}};
    return request(method, reply, sizeof...(A)), noted(reply.error), reply;
}

#define TRY(step) if (cudaError_t error = (step)) return error
#define REQUIRE(test, error) if (!(test)) return noted(cudaError##error)

}  // namespace
