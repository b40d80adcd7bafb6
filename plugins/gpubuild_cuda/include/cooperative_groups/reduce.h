// A reduction over a tile or a coalesced group, whose result each of its threads receives.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

#define __GB_COMBINER(name, result)                                                               \
    template <class T> struct name { __GB_MEMBER T operator()(T x, T y) const { return result; } };
__GB_COMBINER(plus, x + y) __GB_COMBINER(less, y < x ? y : x) __GB_COMBINER(greater, x < y ? y : x)
__GB_COMBINER(bit_and, x & y) __GB_COMBINER(bit_or, x | y) __GB_COMBINER(bit_xor, x ^ y)

template <unsigned Size, class Parent, class T, class Combiner>
__GB_DEVICE auto reduce(const thread_block_tile<Size, Parent>& tile, T given, Combiner combine) {
    auto v = decltype(combine(given, given))(given);
    for (unsigned n = Size / 2; n; n /= 2) v = combine(v, tile.shfl_xor(v, n));
    return v;
}

template <class T, class Combiner>
__GB_DEVICE auto reduce(const coalesced_group& group, T given, Combiner combine) {
    return __gb_reduce(group.__mask, decltype(combine(given, given))(given), combine);
}

}  // namespace cooperative_groups
