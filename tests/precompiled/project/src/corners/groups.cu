#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// Each block reads what the next one wrote.
__global__ void rotate_blocks(int* x, int* y) {
    x[blockIdx.x] = blockIdx.x * 10;
    cg::this_grid().sync();
    y[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
}

__global__ void __cluster_dims__(2, 1, 1) swap_in_cluster(int* y) {
    extern __shared__ int own[];
    cg::cluster_group cluster = cg::this_cluster();
    own[0] = blockIdx.x;
    cluster.sync();
    y[blockIdx.x] = *cluster.map_shared_rank(own, cluster.block_rank() ^ 1);
    cluster.sync();
}
