// What nvcc declares in every file, in gpubuild's terms. It is included before a .cu file itself.
// Other C and C++ files, which the host's compiler reads, get the types and the runtime API.
#pragma once

#define __GPUBUILD__ 1
#define CUDART_VERSION 12000
#define CUDA_VERSION 12000

// The include guards of NVIDIA's headers, which programs test to see what they may use.
#define __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_API_H__
#define __DRIVER_TYPES_H__
#define __VECTOR_TYPES_H__

#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define __maxnreg__(n)
#define __grid_constant__
#define CUDART_CB
#define CUDARTAPI

#ifndef __CUDA__
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __launch_bounds__(...)
#define __GB_BOTH static __inline__
#include "gpubuild/vectors.h"
#include "gpubuild/runtime_api.h"
#include "gpubuild/texture_api.h"
#else
#include "gpubuild/device.h"
#endif
