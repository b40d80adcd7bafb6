struct Settings { int count; float3 pull; };
__constant__ Settings settings = {1, {5, 7, 9}};

__global__ void constant_places(float* out) {
    __shared__ float row[4], tile[2][4];
    __shared__ float2 pair;
    int t = threadIdx.x;
    row[t] = t, tile[1][t] = 10 + t;
    if (t == 0) pair.y = 2.5f;
    __syncthreads();
    if (t == 0) out[0] = row[1], out[1] = tile[1][3], out[2] = settings.pull.y, out[3] = pair.y;
}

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

struct Matrix { int width, height; float* elements; };
struct Product {
    Matrix sides[2];
    float weights[3];
    const float* bias;
    Matrix out;
    void* user;
};

__device__ float& element(Matrix m, int row, int column) { return m.elements[row * m.width + column]; }

__global__ void multiply(const Matrix a, const Matrix b, Matrix c) {
    int row = threadIdx.y, column = threadIdx.x;
    element(c, row, column) = 0;
    for (int k = 0; k < a.width; k++) element(c, row, column) += element(a, row, k) * element(b, k, column);
}

__device__ float weighed(Product p, int t) { return p.weights[t % 3] * p.sides[t % 2].elements[t]; }

__global__ void blend(Product p, const float* scale) {
    int t = threadIdx.x;
    p.out.elements += 1;
    p.out.elements[t] = weighed(p, t) * (scale != nullptr ? *scale : 1) + (p.bias ? p.bias[t] : 0);
}

__global__ void cursors(int* a, int* b, int* out) {
    __shared__ int first[4], second[4], *chosen;
    __shared__ View views[2];
    int t = threadIdx.x, *buffers[2] = {first, second};
    if (t < 2) views[t] = {t ? a + 1 : b, t};
    if (t == 0) chosen = *a ? a : b + 2;
    __syncthreads();
    View view = views[t % 2];
    buffers[t / 4][t % 4] = view.items[t] + view.count;
    __syncthreads();
    out[t] = buffers[1 - t / 4][t % 4] + 1000 * chosen[t];
}

template <class T> __device__ T* aligned(void* at) {
    size_t address = (size_t)at;
    if (address % sizeof(T)) address += sizeof(T) - address % sizeof(T);
    return (T*)address;
}

__global__ void carve(const char* text, int length, double* out) {
    extern __shared__ __align__(16) char room[];
    int t = threadIdx.x;
    double* values = aligned<double>(room + length);
    short* marks = (short*)(((size_t)(values + 4) + 1 + 15) & ~(size_t)15);
    room[t] = text[t], values[t] = t + 0.5, marks[t] = -t;
    __syncthreads();
    double* mine = (double*)((unsigned long long)out + 32 * t);
    mine[0] = room[3 - t], mine[1] = values[3 - t], mine[2] = marks[3 - t];
    mine[3] = (char*)marks - room;
}

struct Field { float gain; const float* values; };
__constant__ Field field;
__device__ float* destination;
__device__ float pool[4] = {1, 2, 3, 4}, *pool_end = pool + 4;

__global__ void through_variables(int n) {
    for (int k = 0; k < n; k++) destination[k] = field.gain * field.values[k] + pool_end[-1 - k];
}

template <class F> __global__ void each(F f) { f(threadIdx.x); }
void add_to(float* y, const float* x) { each<<<1, 4>>>([=] __device__(int i) { y[i] += x[i]; }); }
