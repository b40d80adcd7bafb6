// The integer operations that WGSL lacks, or defines in another way than the IR.
//
// $T is the type, $W the unsigned type of its width, and $N that width.

fn gb_size_$T(a: $T) -> $W {
    return select($W(a), $W(0) - $W(a), a < $T(0));
}

// NVIDIA's compiler would take the result to have no sign, even for the least integer.
fn gb_abs_$T(a: $T) -> $T {
    return $T(gb_size_$T(a) ^ ($W(gb_arguments.gb_zero) << (${N}u - 1u)));
}

// Division is done on magnitudes, since OpenGL leaves it undefined for negative numbers.
fn gb_quot_$T(a: $T, b: $T) -> $T {
    let size = gb_size_$T(a) / max(gb_size_$T(b), $W(1));
    return select($T(select(size, $W(0) - size, (a ^ b) < $T(0))), $T(0), b == $T(0));
}

fn gb_rem_$T(a: $T, b: $T) -> $T {
    let size = gb_size_$T(a) % max(gb_size_$T(b), $W(1));
    return $T(select(size, $W(0) - size, a < $T(0)));
}

fn gb_mul_high_$T(a: $T, b: $T) -> $T {
    let half = ${N}u / 2u;
    let mask = ($W(1) << half) - $W(1);
    let x = $W(a);
    let y = $W(b);
    let first = (x >> half) * (y & mask) + (((x & mask) * (y & mask)) >> half);
    let second = (x & mask) * (y >> half) + (first & mask);
    let high = (x >> half) * (y >> half) + (first >> half) + (second >> half);
    return $T(high - select($W(0), y, a < $T(0)) - select($W(0), x, b < $T(0)));
}

// Vulkan counts and reverses bits in 32-bit words only.
fn gb_popcount_u32(a: u32) -> i32 {
    return i32(countOneBits(a));
}

fn gb_popcount_u64(a: u64) -> i32 {
    return gb_popcount_u32(u32(a)) + gb_popcount_u32(u32(a >> 32u));
}

fn gb_clz_u32(a: u32) -> i32 {
    return 31 - i32(firstLeadingBit(a));
}

fn gb_clz_u64(a: u64) -> i32 {
    let high = u32(a >> 32u);
    return select(gb_clz_u32(high), 32 + gb_clz_u32(u32(a)), high == 0u);
}

fn gb_ctz_$T(a: $T) -> i32 {
    return gb_popcount_$T(~a & (a - $T(1)));
}

fn gb_reverse_bits_u32(a: u32) -> u32 {
    return reverseBits(a);
}

fn gb_reverse_bits_u64(a: u64) -> u64 {
    return (u64(reverseBits(u32(a))) << 32u) | u64(reverseBits(u32(a >> 32u)));
}

// Mesa 22 gets a comparison with a constant wrong if it can see that the number was widened.
fn gb_i64_from_i32(a: i32) -> i64 {
    return i64(a) | i64(gb_arguments.gb_zero);
}
