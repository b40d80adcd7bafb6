/* The fake driver, which here hands each load and launch to Python, and has a clock that Python
   moves. */
#define cuModuleLoadData base_load
#define cuModuleGetFunction base_function
#define cuFuncGetAttribute base_attribute
#define cuLaunchKernelEx base_launch
#define cuEventCreate base_create
#define cuEventRecord base_record
#define cuEventElapsedTime base_elapsed
#define cuMemsetD32Async base_fill
#define cuOccupancyMaxActiveBlocksPerMultiprocessor base_occupancy
#include "../nvvm/fake_driver.c"
#undef cuModuleLoadData
#undef cuModuleGetFunction
#undef cuFuncGetAttribute
#undef cuLaunchKernelEx
#undef cuEventCreate
#undef cuEventRecord
#undef cuEventElapsedTime
#undef cuMemsetD32Async
#undef cuOccupancyMaxActiveBlocksPerMultiprocessor

long (*on_load)(const char *image);
int (*on_launch)(struct config *config, long module, const char *name, void **arguments);
float milliseconds;
struct function { long module; char *name; };

int cuModuleLoadData(void **module, const char *image) {
    int status = base_load(module, image);
    if (!status) *module = (void *)on_load(image);
    return status;
}
int cuModuleGetFunction(struct function **function, long module, const char *name) {
    *function = malloc(sizeof **function);
    **function = (struct function){module, strdup(name)};
    return 0;
}
int cuFuncGetAttribute(int *value, int key, struct function *function) {
    *value = key ? 0 : 1024;
    return 0;
}
int cuLaunchKernelEx(struct config *c, struct function *function, void **arguments, void **extra) {
    NEEDS_CONTEXT;
    return on_launch(c, function->module, function->name, arguments);
}
int cuEventCreate(float **event, unsigned flags) { *event = calloc(1, 4); return 0; }
int cuEventRecord(float *event, void *stream) { *event = milliseconds; return 0; }
int cuEventElapsedTime(float *time, float *start, float *end) { *time = *end - *start; return 0; }
int cuMemsetD32Async(uint32_t *to, uint32_t value, size_t count, void *stream) {
    return count < 1 << 24 ? base_fill(to, value, count, stream) : 0;
}
int cuMemAllocAsync(void **address, size_t size, void *stream) {
    *address = (void *)(size << 8);  /* So that a launch's arguments show the size. */
    return 0;
}
int cuMemFreeAsync(void *address, void *stream) { return SAY("free scratch"); }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *f, int threads, size_t shared) {
    *blocks = 3;
    return 0;
}
