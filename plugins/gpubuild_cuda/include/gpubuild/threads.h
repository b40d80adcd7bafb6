// Positions, barriers, fences and warp operations.

#define __GB_AXIS(operation, axis)                                                                \
    __declspec(property(get = get_##axis)) unsigned axis;                                         \
    __GB_DEVICE unsigned get_##axis() { return __gb_##operation##_##axis(); }

// Objects and not macros, since host code often has variables of these names.
#define __GB_POSITION(name, operation)                                                            \
    __GB_OPERATION unsigned __gb_##operation##_x();                                               \
    __GB_OPERATION unsigned __gb_##operation##_y();                                               \
    __GB_OPERATION unsigned __gb_##operation##_z();                                               \
    struct __gb_##name {                                                                          \
        __GB_AXIS(operation, x) __GB_AXIS(operation, y) __GB_AXIS(operation, z)                   \
        __device__ operator uint3() const { return {x, y, z}; }                                   \
        __device__ operator dim3() const { return {x, y, z}; }                                    \
    };                                                                                            \
    static constexpr __device__ __gb_##name name{};

__GB_POSITION(threadIdx, thread_idx)
__GB_POSITION(blockIdx, block_idx)
__GB_POSITION(blockDim, block_dim)
__GB_POSITION(gridDim, grid_dim)

constexpr int warpSize = 32;

__GB_OPERATION int __gb_lane();
__GB_OPERATION void __gb_fence_block();
__GB_OPERATION void __gb_fence();
__GB_OPERATION void __gb_fence_system();
__GB_OPERATION void __gb_warp_barrier();
__GB_OPERATION int __gb_block_sum_i32(int);
__GB_OPERATION unsigned __gb_ballot(bool);

// Names the lanes that the next warp operation needs, which may be in another branch.
enum __gb_meeting { __gb_compound, __gb_syncs, __gb_votes, __gb_shuffles };
__GB_OPERATION void __gb_waits_for(__gb_meeting, unsigned lanes);
__GB_DEVICE void __gb_reads_lane(unsigned mask, unsigned lane) {
    __gb_waits_for(__gb_shuffles, mask & unsigned(lane < 32) << (lane & 31));
}

__GB_DEVICE void __threadfence_block() { __gb_fence_block(); }
__GB_DEVICE void __threadfence() { __gb_fence(); }
__GB_DEVICE void __threadfence_system() { __gb_fence_system(); }
__GB_DEVICE void __syncwarp(unsigned mask = ~0u) { __gb_waits_for(__gb_syncs, mask), __gb_warp_barrier(); }
__GB_DEVICE int __syncthreads_count(int vote) { return __gb_block_sum_i32(vote != 0); }
__GB_DEVICE int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__GB_DEVICE int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }

__GB_DEVICE unsigned __activemask() { return __gb_ballot(true); }
__GB_DEVICE unsigned __ballot_sync(unsigned mask, int vote) {
    return __gb_waits_for(__gb_votes, mask), __gb_ballot(vote) & mask;
}
__GB_DEVICE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__GB_DEVICE int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }

// A `width` divides the warp into groups. A lane that would read past its group keeps its value.
#define __GB_SHUFFLES_OF(suffix, T)                                                               \
    __GB_OPERATION T __gb_shuffle_##suffix(T, int);                                               \
    __GB_OPERATION T __gb_shuffle_up_##suffix(T, int);                                            \
    __GB_OPERATION T __gb_shuffle_down_##suffix(T, int);                                          \
    __GB_OPERATION T __gb_shuffle_xor_##suffix(T, int);

#define __GB_SHUFFLES(suffix, T)                                                                  \
    __GB_DEVICE T __shfl_sync(unsigned mask, T v, int lane, int width = 32) {                     \
        if (width != 32) lane = (__gb_lane() & -width) + (lane & (width - 1));                    \
        return __gb_reads_lane(mask, lane & 31), __gb_shuffle_##suffix(v, lane);                  \
    }                                                                                             \
    __GB_DEVICE T __shfl_up_sync(unsigned mask, T v, unsigned n, int width = 32) {                \
        if (width != 32 && (__gb_lane() & (width - 1)) < n) n = 0;                                \
        return __gb_reads_lane(mask, __gb_lane() - n), __gb_shuffle_up_##suffix(v, n);            \
    }                                                                                             \
    __GB_DEVICE T __shfl_down_sync(unsigned mask, T v, unsigned n, int width = 32) {              \
        if (width != 32 && (__gb_lane() & (width - 1)) + n >= width) n = 0;                       \
        return __gb_reads_lane(mask, __gb_lane() + n), __gb_shuffle_down_##suffix(v, n);          \
    }                                                                                             \
    __GB_DEVICE T __shfl_xor_sync(unsigned mask, T v, int n, int width = 32) {                    \
        if (width != 32 && (__gb_lane() ^ n) > (__gb_lane() | (width - 1))) n = 0;                \
        return __gb_reads_lane(mask, __gb_lane() ^ n), __gb_shuffle_xor_##suffix(v, n);           \
    }

__GB_SHUFFLES_OF(i32, int)
__GB_SHUFFLES_OF(i64, long long)
__GB_SHUFFLES_OF(f32, float)
__GB_SHUFFLES_OF(f64, double)
__GB_SHUFFLES(i32, int)
__GB_SHUFFLES(i32, unsigned)
__GB_SHUFFLES(i64, long)
__GB_SHUFFLES(i64, unsigned long)
__GB_SHUFFLES(i64, long long)
__GB_SHUFFLES(i64, unsigned long long)
__GB_SHUFFLES(f32, float)
__GB_SHUFFLES(f64, double)

// The forms without a mask, which wait for no lane. A program's own overloads come before them.
#define __GB_UNMASKED(name)                                                                       \
    template <class T, class N> __GB_DEVICE T name(T v, N n, int width = 32) {                    \
        return name##_sync(0u, v, n, width);                                                      \
    }
__GB_UNMASKED(__shfl) __GB_UNMASKED(__shfl_up) __GB_UNMASKED(__shfl_down) __GB_UNMASKED(__shfl_xor)
__GB_DEVICE unsigned __ballot(int vote) { return __gb_ballot(vote); }
__GB_DEVICE int __any(int vote) { return __ballot(vote) != 0; }
__GB_DEVICE int __all(int vote) { return !__any(!vote); }
