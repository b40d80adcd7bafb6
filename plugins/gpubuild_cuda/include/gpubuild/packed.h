// The intrinsics that work on the four bytes or the two halves of a word.

template <class Lane> __GB_DEVICE int __gb_lane_of(unsigned word, int k) {
    return Lane(word >> 8 * sizeof(Lane) * k);
}

template <class Lane> __GB_DEVICE int __gb_saturated(int x) {
    int count = 1 << 8 * sizeof(Lane), least = Lane(-1) < 0 ? -count / 2 : 0;
    return max(min(x, least + count - 1), least);
}

template <class Lane, class F> __GB_DEVICE unsigned __gb_each_lane(unsigned a, unsigned b, F f) {
    constexpr int bits = 8 * sizeof(Lane);
    auto one = [=](int k) {
        return (unsigned(f(__gb_lane_of<Lane>(a, k), __gb_lane_of<Lane>(b, k))) & ((1 << bits) - 1)) << bits * k;
    };
    if constexpr (bits == 16) return one(0) | one(1);
    else return one(0) | one(1) | one(2) | one(3);
}

#define __GB_PACKED_AS(name, L, formula)                                                          \
    __GB_DEVICE unsigned name(unsigned a, unsigned b) {                                           \
        using Lane = L;                                                                           \
        return __gb_each_lane<Lane>(a, b, [](int x, int y) { return formula; });                  \
    }
#define __GB_PACKED(name, sign, formula)                                                          \
    __GB_PACKED_AS(__v##name##4, sign char, formula) __GB_PACKED_AS(__v##name##2, sign short, formula)
#define __GB_PACKED_BOTH(name, formula)                                                           \
    __GB_PACKED(name##s, signed, formula) __GB_PACKED(name##u, unsigned, formula)
#define __GB_PACKED_ORDER(name, relation)                                                         \
    __GB_PACKED_BOTH(cmp##name, -(x relation y)) __GB_PACKED_BOTH(set##name, x relation y)

__GB_PACKED(add, unsigned, x + y) __GB_PACKED(sub, unsigned, x - y)
__GB_PACKED(addss, signed, __gb_saturated<Lane>(x + y))
__GB_PACKED(subss, signed, __gb_saturated<Lane>(x - y))
__GB_PACKED(addus, unsigned, __gb_saturated<Lane>(x + y))
__GB_PACKED(subus, unsigned, __gb_saturated<Lane>(x - y))
__GB_PACKED(haddu, unsigned, (x + y) >> 1)
__GB_PACKED(cmpeq, unsigned, -(x == y)) __GB_PACKED(seteq, unsigned, x == y)
__GB_PACKED(cmpne, unsigned, -(x != y)) __GB_PACKED(setne, unsigned, x != y)
__GB_PACKED_BOTH(avg, (x + y + (x + y >= 0)) >> 1) __GB_PACKED_BOTH(absdiff, abs(x - y))
__GB_PACKED_BOTH(min, min(x, y)) __GB_PACKED_BOTH(max, max(x, y))
__GB_PACKED_ORDER(lt, <) __GB_PACKED_ORDER(le, <=) __GB_PACKED_ORDER(gt, >) __GB_PACKED_ORDER(ge, >=)

// Products of all of `a`'s lanes with bytes of `b`, from byte `first` on.
template <class A, class B> __GB_DEVICE unsigned __gb_dot(unsigned a, unsigned b, int first) {
    auto one = [=](int k) { return __gb_lane_of<A>(a, k) * __gb_lane_of<B>(b, first + k); };
    if constexpr (sizeof(A) == 2) return one(0) + one(1);
    else return one(0) + one(1) + one(2) + one(3);
}

#define __GB_DOTS(T, sign, u)                                                                     \
    __GB_DEVICE T __dp4a(T a, T b, T c) { return c + __gb_dot<sign char, sign char>(a, b, 0); }   \
    __GB_DEVICE T __dp2a_lo(T a, T b, T c) { return c + __gb_dot<sign short, sign char>(a, b, 0); } \
    __GB_DEVICE T __dp2a_hi(T a, T b, T c) { return c + __gb_dot<sign short, sign char>(a, b, 2); } \
    __GB_DEVICE T __dp4a(u##char4 a, u##char4 b, T c) {                                           \
        return __dp4a(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), c);                     \
    }
__GB_DOTS(int, signed, )
__GB_DOTS(unsigned, unsigned, u)

#define __GB_PACKED_DERIVED(n, Lane)                                                              \
    __GB_DEVICE unsigned __vneg##n(unsigned a) { return __vsub##n(0, a); }                        \
    __GB_DEVICE unsigned __vnegss##n(unsigned a) { return __vsubss##n(0, a); }                    \
    __GB_DEVICE unsigned __vabs##n(unsigned a) { return __vabsdiffs##n(a, 0); }                   \
    __GB_DEVICE unsigned __vabsss##n(unsigned a) { return __vmaxs##n(a, __vnegss##n(a)); }        \
    __GB_DEVICE unsigned __vsads##n(unsigned a, unsigned b) {                                     \
        return __gb_dot<Lane, char>(__vabsdiffs##n(a, b), 0x01010101, 0);                         \
    }                                                                                             \
    __GB_DEVICE unsigned __vsadu##n(unsigned a, unsigned b) {                                     \
        return __gb_dot<Lane, char>(__vabsdiffu##n(a, b), 0x01010101, 0);                         \
    }
__GB_PACKED_DERIVED(4, unsigned char)
__GB_PACKED_DERIVED(2, unsigned short)
