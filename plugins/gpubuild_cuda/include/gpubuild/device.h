// CUDA C++ itself: the keywords, and all that device code may call without including a header.

#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global, used))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __managed__ __device__ __attribute__((section("gb_managed")))

// With no debug information of its own, such a function's code is placed at its caller's line.
#define __GB_DEVICE static inline __device__ __attribute__((nodebug))
#define __GB_BOTH static inline __host__ __device__ __attribute__((nodebug))
#define __GB_OPERATION extern "C" __device__

// Device overloads must come before the standard library's, for `std::` to take them in.
#include "vectors.h"
#include "threads.h"
#include "maths.h"
#include "bits.h"
#include "special.h"
#include "rounding.h"
#include "packed.h"
#include "warps.h"
#include "atomics.h"
#include "library.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmath>
#include <cstdlib>

// nvcc's programs get these from the GNU C library without asking.
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
#ifndef MAXFLOAT
#define MAXFLOAT __FLT_MAX__
#endif

// nvcc gives host code these too. As templates, they yield to a program's own.
template <class T> __host__ auto rsqrt(T x) { return 1 / sqrt(x); }
template <class T> __host__ float rsqrtf(T x) { return 1 / sqrtf(x); }

#ifdef __GB_HAS_MANAGED
extern "C" bool __gb_start_early();
static bool __gb_starts_early = __gb_start_early();
#endif

#include "runtime_api.h"
#include "texture_api.h"
#include "textures.h"
