// The tensor cores' instructions, as the PTX manual lays out their fragments and descriptors.
// tests/precompiled/test_on_emulator.py holds them to Triton's products.
#pragma once
#include <array>
#include <functional>

#include "arithmetic.h"

// Gives the bytes of shared memory at an address, which must be a multiple of their count.
using SharedMemory = std::function<char *(u64 address, u64 size)>;

// What a `wgmma` has read, which must stay the same until it is awaited.
using Reads = std::vector<std::pair<const char *, std::array<char, 16>>>;

template <class Thread> class Warp {
    Thread *lanes;
    const Instruction &in;
    SharedMemory shared;
    Type element = in.has("f64") ? in.type : Type{'f', 16, in.has("bf16") ? 8 : 5};
    double a[16][16], b[256][16];

public:
    Warp(Thread *lanes, const Instruction &in, SharedMemory shared) : lanes(lanes), in(in), shared(shared) {}

    void ldmatrix() {
        uint16_t rows[32][8];
        auto &targets = in.operands[0].parts;
        for (size_t k = 0; k < 8 * targets.size(); k++) memcpy(rows[k], shared(lanes[k].get(in.operands[1]), 16), 16);
        bool transposes = in.has("trans");
        for (int lane = 0; lane < 32; lane++)
            for (size_t m = 0; m < targets.size(); m++) {
                auto at = [&](int column) -> u32 {
                    return transposes ? rows[8 * m + column][lane / 4] : rows[8 * m + lane / 4][column];
                };
                lanes[lane].set(targets[m], at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16);
            }
    }

    void mma() {
        int m, n, k;
        if (sscanf(in.name.c_str(), "mma.sync.aligned.m%dn%dk%d.row.col", &m, &n, &k) != 3) unsupported(in);
        from_fragments(a, in.operands[1], m), from_fragments(b, in.operands[2], n);
        accumulate(in.operands[3], k);
    }

    // `first` is this warp's first row of the 64.
    void wgmma(int first, Reads &reads) {
        auto given = [&](int k) { return lanes[0].get(in.operands.at(k)); };
        if (!(given(3) & 1) || given(4) != 1 || given(5) != 1) unsupported(in);
        from_descriptor(a, given(1), first, 16, given(6), reads);
        from_descriptor(b, given(2), 0, 2 * in.operands[0].parts.size(), given(7), reads);
        accumulate(in.operands[0], 16);
    }

private:
    // Successive registers go down the rows, eight at a time, and then along the sum.
    void from_fragments(double (*matrix)[16], const Operand &registers, int rows) {
        int packed = element.bits == 16 ? 2 : 1;
        for (int lane = 0; lane < 32; lane++)
            for (int r = 0; r < int(registers.parts.size()); r++)
                for (int half = 0; half < packed; half++) {
                    u64 bits = low_bits(lanes[lane].get(registers.parts[r]) >> 16 * half, element.bits);
                    int row = lane / 4 + r % (rows / 8) * 8, place = lane % 4 + r / (rows / 8) * 4;
                    matrix[row][place * packed + half] = decoded(bits, element);
                }
    }

    void from_descriptor(double (*matrix)[16], u64 bits, int first, int rows, bool is_transposed, Reads &reads) {
        auto field = [&](int shift) { return 16 * (bits >> shift & 0x3FFF); };
        u64 start = field(0), leading = field(16), stride = field(32);
        if (bits >> 46 != 1 << 16) unsupported(in);  // Only 128-byte swizzling, with no base offset.
        for (int row = first; row < first + rows; row += is_transposed ? 8 : 1)
            for (int k = 0; k < 16; k += is_transposed ? 1 : 8) {
                u64 plain = start + (is_transposed ? row % 64 * 2 + row / 64 * leading + k % 8 * 128 + k / 8 * stride
                                                   : row % 8 * 128 + row / 8 * stride + k * 2);
                auto *run = (uint16_t *)shared(plain ^ (plain >> 3 & 0x70), 16);
                reads.push_back({(char *)run, {}}), memcpy(&reads.back().second, run, 16);
                for (int e = 0; e < 8; e++)
                    (is_transposed ? matrix[row - first + e][k] : matrix[row - first][k + e]) = decoded(run[e], element);
            }
    }

    void accumulate(const Operand &sums, int terms) {
        for (int lane = 0; lane < 32; lane++)
            for (size_t r = 0; r < sums.parts.size(); r++) {
                double total = decoded(low_bits(lanes[lane].get(sums.parts[r]), in.type.bits), in.type);
                double *row = a[lane / 4 + r / 2 % 2 * 8], *column = b[r / 4 * 8 + lane % 4 * 2 + r % 2];
                for (int k = 0; k < terms; k++) total += row[k] * column[k];
                lanes[lane].set(in.operands[0].parts[r], encoded(total, in.type));
            }
    }
};
