// The groups that need no special launch: a block, parts of a warp, and the grid's ranks.
#pragma once

#define __GB_MEMBER __device__ __attribute__((nodebug))

__GB_OPERATION void __gb_grid_barrier();

// A group shuffles structs too.
template <class T, class F> __GB_DEVICE T __gb_by_words(T v, F shuffle) {
    if constexpr (__is_arithmetic(T)) return shuffle(v);
    else {
        int words[(sizeof(T) + 3) / 4] = {};
        memcpy(words, &v, sizeof(T));
        for (int& word : words) word = shuffle(word);
        memcpy(&v, words, sizeof(T));
        return v;
    }
}

namespace cooperative_groups {

class thread_group {
    unsigned rank, count;
    bool is_block;

protected:
    unsigned lanes;

public:
    __GB_MEMBER thread_group(unsigned rank, unsigned count, bool is_block)
        : rank(rank), count(count), is_block(is_block),
          lanes(count < 32 ? ~(~0u << count) << (__gb_lane() - rank & 31) : ~0u) {}
    __GB_MEMBER unsigned thread_rank() const { return rank; }
    __GB_MEMBER unsigned num_threads() const { return count; }
    __GB_MEMBER unsigned size() const { return count; }
    __GB_MEMBER void sync() const {
        if (is_block) __syncthreads();
        else __syncwarp(lanes);
    }
};

struct thread_block : thread_group {
    __GB_MEMBER thread_block() : thread_group(thread_rank(), size(), true) {}
    __GB_MEMBER static unsigned thread_rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    __GB_MEMBER static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    __GB_MEMBER static unsigned size() { return num_threads(); }
    __GB_MEMBER static void sync() { __syncthreads(); }
    __GB_MEMBER static dim3 group_index() { return blockIdx; }
    __GB_MEMBER static dim3 thread_index() { return threadIdx; }
    __GB_MEMBER static dim3 group_dim() { return blockDim; }
    __GB_MEMBER static dim3 dim_threads() { return blockDim; }
};

template <unsigned Size, class Parent = void> class thread_block_tile : public thread_group {
    static_assert(Size <= 32 && !(Size & (Size - 1)), "a tile has 1, 2, 4, 8, 16 or 32 threads");
    unsigned place, tiles;

public:
    __GB_MEMBER explicit thread_block_tile(const thread_group& parent)
        : thread_group(parent.thread_rank() % Size, Size, false),
          place(parent.thread_rank() / Size), tiles((parent.size() + Size - 1) / Size) {}
    template <class Other> __GB_MEMBER thread_block_tile(const thread_block_tile<Size, Other>& tile)
        : thread_group(tile), place(tile.meta_group_rank()), tiles(tile.meta_group_size()) {}
    __GB_MEMBER static constexpr unsigned num_threads() { return Size; }
    __GB_MEMBER static constexpr unsigned size() { return Size; }
    __GB_MEMBER unsigned meta_group_rank() const { return place; }
    __GB_MEMBER unsigned meta_group_size() const { return tiles; }
#define __GB_SHUFFLE(name)                                                                        \
    template <class T> __GB_MEMBER T name(T v, int n) const {                                     \
        return __gb_by_words(v, [=](auto word) { return __##name##_sync(lanes, word, n, Size); });\
    }
    __GB_SHUFFLE(shfl) __GB_SHUFFLE(shfl_up) __GB_SHUFFLE(shfl_down) __GB_SHUFFLE(shfl_xor)
    __GB_MEMBER unsigned ballot(int vote) const {
        return __ballot_sync(lanes, vote) >> (__gb_lane() & -Size) & ~0u >> (32 - Size);
    }
    __GB_MEMBER int any(int vote) const { return ballot(vote) != 0; }
    __GB_MEMBER int all(int vote) const { return !any(!vote); }
    template <class T> __GB_MEMBER unsigned match_any(T v) const {
        return __match_any_sync(lanes, v) >> (__gb_lane() & -Size) & ~0u >> (32 - Size);
    }
};

// The lanes that were together where it was made.
class coalesced_group : public thread_group {
public:
    unsigned __mask;

    __GB_MEMBER explicit coalesced_group(unsigned mask)
        : thread_group(__popc(mask & ~(~0u << __gb_lane())), __popc(mask), false), __mask(mask) {
        lanes = mask;
    }
    template <class T> __GB_MEMBER T shfl(T v, unsigned rank) const {
        int lane = rank < size() ? __fns(__mask, 0, rank + 1) : __gb_lane();
        return __gb_by_words(v, [=](auto word) { return __shfl_sync(lanes, word, lane); });
    }
    template <class T> __GB_MEMBER T shfl_up(T v, int n) const { return shfl(v, thread_rank() - n); }
    template <class T> __GB_MEMBER T shfl_down(T v, int n) const { return shfl(v, thread_rank() + n); }
    __GB_MEMBER unsigned ballot(int vote) const {
        return __reduce_or_sync(__mask, unsigned(vote != 0) << thread_rank());
    }
    __GB_MEMBER int any(int vote) const { return __any_sync(__mask, vote); }
    __GB_MEMBER int all(int vote) const { return __all_sync(__mask, vote); }
};

struct grid_group {
    using Count = unsigned long long;
    __GB_MEMBER static Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
    __GB_MEMBER static Count block_rank() {
        return (Count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    __GB_MEMBER static Count num_threads() { return num_blocks() * thread_block::size(); }
    __GB_MEMBER static Count size() { return num_threads(); }
    __GB_MEMBER static Count thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    __GB_MEMBER static bool is_valid() { return false; }
    __GB_MEMBER static void sync() { __gb_grid_barrier(); }
};

__GB_DEVICE thread_block this_thread_block() { return {}; }
__GB_DEVICE coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }
__GB_DEVICE grid_group this_grid() { return {}; }
template <class Group> __GB_DEVICE void sync(const Group& group) { group.sync(); }

template <unsigned Size> __GB_DEVICE thread_block_tile<Size> tiled_partition(const thread_group& parent) {
    return thread_block_tile<Size>(parent);
}
__GB_DEVICE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
__GB_DEVICE coalesced_group labeled_partition(const coalesced_group& parent, int label) {
    return coalesced_group(__match_any_sync(parent.__mask, label));
}
template <unsigned Size, class Parent>
__GB_DEVICE coalesced_group labeled_partition(const thread_block_tile<Size, Parent>& tile, int label) {
    return coalesced_group(tile.match_any(label) << (__gb_lane() & -Size));
}
template <class Group> __GB_DEVICE coalesced_group binary_partition(const Group& parent, bool side) {
    return labeled_partition(parent, side);
}
__GB_DEVICE thread_group tiled_partition(const thread_group& parent, unsigned n) {
    return {parent.thread_rank() % n, n, false};
}

}  // namespace cooperative_groups
