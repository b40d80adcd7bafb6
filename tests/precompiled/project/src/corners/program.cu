// A whole program, with kernels that can be translated and kernels that cannot.
#include <cuda_runtime.h>
#include <stdio.h>

#include <algorithm>
#include <cfloat>
#include <vector>

#include "shapes.cuh"

static std::vector<float> results;

__global__ void portable(float* x) { x[threadIdx.x] = 2; }

namespace ptx {
__global__ void weigh(bool negate, Span span, float2* out, double bias) {
    float value = std::min(std::fabs(span.values[lane() * span.step]), FLT_MAX) + bias;
    out[lane()] = make_float2(value * span.weights[0], (negate ? -value : value) * span.weights[1]);
}
}  // namespace ptx

template <class T> __global__ void reverse_bits(T* x) {
    if constexpr (sizeof(T) == 4) asm("brev.b32 %0, %0;" : "+r"(x[threadIdx.x]));
    else asm("brev.b64 %0, %0;" : "+l"(x[threadIdx.x]));
}

template <class T> void reverse(T* x) { reverse_bits<T><<<1, 32>>>(x); }

int main() {
    unsigned* words;
    cudaMalloc(&words, 128);
    reverse_bits<unsigned><<<1, 32>>>(words);
    printf("%zu\n", results.size());
}
