#pragma once

#define TILE 8

template <class T>
__host__ __device__ __forceinline__ T clamp(T v, T low, T high) {
    return v < low ? low : v > high ? high : v;
}

struct Plus {
    template <class T>
    __device__ T operator()(const T& a, const T& b) const { return a + b; }
};
