// Each thread's neighbour is in shared memory, in the array, or a local zero.
__global__ void neighbours(const float4* in, float4* out, int n) {
    __shared__ float4 tile[32];
    int t = threadIdx.x, i = blockIdx.x * 32 + t;
    float4 zero = {0, 0, 0, 0};
    tile[t] = in[i];
    __syncthreads();
    out[i] = i + 1 == n ? zero : t < 31 ? tile[t + 1] : in[i + 1];
}

__global__ void alternate(int* x, int* report, int steps) {
    __shared__ int other[32];
    int t = threadIdx.x, *from = x, *to = other, *found = nullptr;
    for (int k = 0; k < steps; k++) {
        to[t] = from[(t + 1) % 32] + 100;
        __syncthreads();
        if (k == 1) found = to + 2;
        int* old = from;
        from = to, to = old;
    }
    atomicAdd(from + t, 1);
    __syncthreads();
    report[t] = from[t];
    if (t == 0) report[32] = from == x, report[33] = found ? found - x : -1;
}

struct View {
    const int* items;
    int count;
    __device__ View after(int k) const { return {items + k, count - k}; }
};

__global__ void views(const int* x, int* out) {
    View all{x, 8}, view = x[0] ? all.after(2) : all.after(3);
    for (int k = 0; view.count > 0; k++, view = view.after(2)) out[k] = *view.items;
}

struct Walk {
    const int* tree;
    int stack[8], depth = 0;
    __device__ void push(int node) { if (node < 7) stack[depth++] = node; }
};

__global__ void held(int* a, int* b, int steps) {
    __shared__ int c[8];
    int* buffers[4] = {a, b + 1, c, nullptr};
    for (int k = 0; k < steps; k++)
        for (int j = 0; j < 7; j++) buffers[(k + 1) % 3][j] = buffers[k % 3][j] + 10;
    Walk walk;
    walk.tree = buffers[steps % 3];
    int *out = b + 8;
    for (walk.push(0); walk.depth;) {
        int node = walk.stack[--walk.depth];
        *out++ = walk.tree[node];
        walk.push(2 * node + 2), walk.push(2 * node + 1);
    }
    *out = buffers[steps] == nullptr;
}
