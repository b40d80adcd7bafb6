// Running totals over the threads of a tile or of a coalesced group.
#pragma once

#include <cooperative_groups/reduce.h>

namespace cooperative_groups {

template <class Group, class T, class Combiner = plus<T>>
__GB_DEVICE auto inclusive_scan(const Group& group, T given, Combiner combine = {}) {
    auto v = decltype(combine(given, given))(given);
    for (unsigned n = 1; n < group.size(); n *= 2) {
        auto before = group.shfl_up(v, n);
        if (group.thread_rank() >= n) v = combine(v, before);
    }
    return v;
}

template <class Group, class T, class Combiner = plus<T>>
__GB_DEVICE auto exclusive_scan(const Group& group, T given, Combiner combine = {}) {
    auto before = group.shfl_up(inclusive_scan(group, given, combine), 1);
    return group.thread_rank() ? before : decltype(before){};
}

}  // namespace cooperative_groups
