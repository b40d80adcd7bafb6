#pragma once
#include <cstdint>
#include <string>

struct Span { int16_t step; float weights[2]; const float* values; };

inline std::string describe(const Span& span) { return std::to_string(span.step); }

__device__ inline uint32_t lane() {
    uint32_t number;
    asm("mov.u32 %0, %%laneid;" : "=r"(number));
    return number;
}
