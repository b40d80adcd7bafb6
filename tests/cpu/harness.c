// Runs a kernel's library where there is no Python: harness LIBRARY SYMBOL UNITS POINTERS.
//
// The input is the shape, the arguments and the arrays, as one image, which is written back. The
// first POINTERS arguments are offsets into it.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHAPE_BYTES = 32, ROOM = 1 << 24 };
static _Alignas(64) char image[ROOM], scratch[ROOM];

int main(int count, char** words) {
    void* library = dlopen(words[1], RTLD_NOW);
    void (*entry)(void*, void*, void*, int64_t, int64_t) = library ? dlsym(library, words[2]) : 0;
    if (!entry) {
        fputs(dlerror(), stderr);
        return 1;
    }
    size_t size = fread(image, 1, ROOM, stdin);
    uintptr_t* arguments = (uintptr_t*)(image + SHAPE_BYTES);
    for (int k = 0; k < atoi(words[4]); k++) arguments[k] += (uintptr_t)image;
    entry(image, arguments, scratch, 0, atoi(words[3]));
    return fwrite(image, 1, size, stdout) != size;
}
