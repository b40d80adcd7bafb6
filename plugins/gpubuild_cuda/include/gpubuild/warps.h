// Warp operations that are made of votes and shuffles.

__GB_DEVICE int __uni_sync(unsigned mask, int vote) {
    return __any_sync(mask, vote) != __any_sync(mask, !vote);
}

// The lanes take one round for each different value.
template <class T> __GB_DEVICE unsigned __gb_match(T bits) {
    unsigned mine = 0;
    for (unsigned left = __activemask(), same; left; left &= ~same) {
        bool is_mine = bits == __shfl(bits, __ffs(left) - 1);
        same = __gb_ballot(is_mine);
        mine = is_mine ? same : mine;
    }
    return mine;
}

#define __GB_MATCH(T, Bits)                                                                       \
    __GB_DEVICE unsigned __match_any_sync(unsigned mask, T v) {                                   \
        __gb_waits_for(__gb_compound, mask);                                                      \
        return __gb_match(__builtin_bit_cast(Bits, v)) & mask;                                    \
    }                                                                                             \
    __GB_DEVICE unsigned __match_all_sync(unsigned mask, T v, int* all) {                         \
        __gb_waits_for(__gb_compound, mask);                                                      \
        unsigned present = __activemask() & mask;                                                 \
        Bits bits = __builtin_bit_cast(Bits, v);                                                  \
        *all = __all_sync(mask, bits == __shfl_sync(mask, bits, __ffs(present) - 1));             \
        return *all ? mask : 0;                                                                   \
    }
__GB_MATCH(int, int) __GB_MATCH(unsigned, int) __GB_MATCH(float, int)
__GB_MATCH(long, long) __GB_MATCH(unsigned long, long) __GB_MATCH(double, long long)
__GB_MATCH(long long, long long) __GB_MATCH(unsigned long long, long long)

// Each lane may have a mask of its own, and gets the same result as the others in that.
template <class T, class F> __GB_DEVICE T __gb_reduce(unsigned mask, T v, F combine) {
    __gb_waits_for(__gb_compound, mask);
    if (__gb_ballot(mask == ~0u) == ~0u) {
        for (int n = 16; n; n /= 2) v = combine(v, __shfl_xor(v, n));
        return v;
    }
    T total = v;
    for (unsigned left = __activemask(), seen = 0; left; left &= left - 1) {
        T other = __shfl(v, __ffs(left) - 1);
        if (left & -left & mask) total = seen++ ? combine(total, other) : other;
    }
    return total;
}

#define __GB_REDUCE(name, T, formula)                                                             \
    __GB_DEVICE T __reduce_##name##_sync(unsigned mask, T v) {                                    \
        return __gb_reduce(mask, v, [](T x, T y) { return T(formula); });                         \
    }
__GB_REDUCE(add, int, unsigned(x) + y) __GB_REDUCE(min, int, min(x, y)) __GB_REDUCE(max, int, max(x, y))
__GB_REDUCE(add, unsigned, x + y) __GB_REDUCE(min, unsigned, min(x, y)) __GB_REDUCE(max, unsigned, max(x, y))
__GB_REDUCE(and, unsigned, x & y) __GB_REDUCE(or, unsigned, x | y) __GB_REDUCE(xor, unsigned, x ^ y)
