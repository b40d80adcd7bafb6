// What nvcc declares in every file, in gpubuild's terms. It is included before the file itself.
#pragma once

#define __CUDACC__ 1
#define __GPUBUILD__ 1
#define CUDART_VERSION 12000
#define CUDA_VERSION 12000
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0

// The include guards of NVIDIA's headers, which programs test to see what they may use.
#define __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_API_H__
#define __DRIVER_TYPES_H__
#define __VECTOR_TYPES_H__

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global, used))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define __launch_bounds__(...)
#define __maxnreg__(n)
#define __grid_constant__
#define CUDART_CB

// With no debug information of its own, such a function's code is placed at its caller's line.
#define __GB_DEVICE static inline __device__ __attribute__((nodebug))
#define __GB_BOTH static inline __host__ __device__ __attribute__((nodebug))
#define __GB_OPERATION extern "C" __device__

// Device overloads must come before the standard library's, for `std::` to take them in.
#include "gpubuild/vectors.h"
#include "gpubuild/threads.h"
#include "gpubuild/maths.h"
#include "gpubuild/bits.h"
#include "gpubuild/special.h"
#include "gpubuild/rounding.h"
#include "gpubuild/packed.h"
#include "gpubuild/warps.h"
#include "gpubuild/atomics.h"
#include "gpubuild/library.h"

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

#include "gpubuild/host.h"
