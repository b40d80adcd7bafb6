#include <cub/cub.cuh>
#include <cuda_fp16.h>
#include <mma.h>

// c = a b for square matrices in C order. A warp makes a tile of 32 x 32, and a block four of them.
extern "C" __global__ void wmma_product(const half* a, const half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    int warp = threadIdx.x / 32;
    int row = blockIdx.y * 64 + warp / 2 * 32, column = blockIdx.x * 64 + warp % 2 * 32;
    fragment<accumulator, 16, 16, 16, float> total[2][2];
    fragment<matrix_a, 16, 16, 16, half, row_major> left[2];
    fragment<matrix_b, 16, 16, 16, half, row_major> right[2];
    for (int t = 0; t < 4; t++) fill_fragment(total[t / 2][t % 2], 0.0f);
    for (int k = 0; k < n; k += 16) {
        for (int t = 0; t < 2; t++) {
            load_matrix_sync(left[t], a + (row + 16 * t) * n + k, n);
            load_matrix_sync(right[t], b + k * n + column + 16 * t, n);
        }
        for (int t = 0; t < 4; t++)
            mma_sync(total[t / 2][t % 2], left[t / 2], right[t % 2], total[t / 2][t % 2]);
    }
    for (int t = 0; t < 4; t++) {
        float* tile = c + (row + t / 2 * 16) * n + column + t % 2 * 16;
        store_matrix_sync(tile, total[t / 2][t % 2], n, mem_row_major);
    }
}

// Each block of 128 threads sorts 1,024 keys.
extern "C" __global__ void __launch_bounds__(128) block_sort(const int* keys, int* sorted) {
    using Sort = cub::BlockRadixSort<int, 128, 8>;
    __shared__ Sort::TempStorage storage;
    int own[8];
    cub::LoadDirectStriped<128>(threadIdx.x, keys + blockIdx.x * 1024, own);
    Sort(storage).SortBlockedToStriped(own);
    cub::StoreDirectStriped<128>(threadIdx.x, sorted + blockIdx.x * 1024, own);
}
