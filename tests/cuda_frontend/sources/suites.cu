// Kernels as the Rodinia and Parboil programs and the CUDA samples write them, in C's manner.
#include <sys/time.h>
#include <unistd.h>

#define IN_RANGE(x, low, high) ((x) >= (low) && (x) <= (high))

// Several steps of a stencil in one launch, on a tile that shrinks.
__global__ void pyramid(int steps, float* source, float* result, int cols) {
    __shared__ float before[16][16], after[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int x = (16 - 2 * steps) * blockIdx.x - steps + tx, y = (16 - 2 * steps) * blockIdx.y - steps + ty;
    before[ty][tx] = IN_RANGE(x, 0, cols - 1) && IN_RANGE(y, 0, cols - 1) ? source[cols * y + x] : 0;
    __syncthreads();
    bool computed;
    for (int i = 0; i < steps; i++) {
        computed = false;
        if (IN_RANGE(tx, i + 1, 14 - i) && IN_RANGE(ty, i + 1, 14 - i)) {
            computed = true;
            after[ty][tx] = before[ty - 1][tx] + 2.0 * before[ty][tx + 1];
        }
        __syncthreads();
        if (i == steps - 1) break;
        if (computed) before[ty][tx] = after[ty][tx];
        __syncthreads();
    }
    if (computed) result[cols * y + x] = after[ty][tx];
}

// It needs the fast intrinsics to be exact at powers of two.
__global__ void column_sums(float* weights, float* sums) {
    __shared__ float matrix[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    matrix[ty][tx] = weights[16 * ty + tx];
    __syncthreads();
    for (int i = 1; i <= log2f(blockDim.y); i++) {
        int stride = exp2f(i);
        if (ty % stride == 0) matrix[ty][tx] += matrix[ty + stride / 2][tx];
        __syncthreads();
    }
    if (tx == 0) sums[ty] = matrix[tx][ty];
}

typedef struct { int level; unsigned keys[9]; bool is_leaf; long children[8]; } Branch;

__global__ void descend(long height, Branch* tree, long* current, long* next, unsigned* keys) {
    int t = threadIdx.x, b = blockIdx.x;
    for (int i = 0; i < height; i++) {
        if (tree[current[b]].keys[t] <= keys[b] && tree[current[b]].keys[t + 1] > keys[b])
            next[b] = tree[current[b]].children[t];
        __syncthreads();
        if (t == 0) current[b] = next[b];
        __syncthreads();
    }
}

// Its product overflows, and one function lacks its `return`.
__device__ int advance(int* seed) { *seed = (1103515245 * *seed + 12345) % INT_MAX; }
__global__ void draw(int* seeds, double* out) {
    advance(&seeds[threadIdx.x]);
    out[threadIdx.x] = fabs(seeds[threadIdx.x] / (double)INT_MAX);
}

// The lanes of a warp count without atomics: whoever's tag stays has won.
__global__ void tagged_counts(const unsigned char* data, unsigned* counts) {
    volatile __shared__ unsigned bins[32];
    unsigned tag = threadIdx.x << 27, bin = data[threadIdx.x], mine;
    bins[threadIdx.x] = 0;
    __syncthreads();
    do {
        mine = tag | ((bins[bin] & 0x07ffffff) + 1);
        bins[bin] = mine;
    } while (bins[bin] != mine);
    __syncthreads();
    counts[threadIdx.x] = bins[threadIdx.x] & 0x07ffffff;
}

template <class T> struct SharedMemory {
    __device__ operator T*() { extern __shared__ int words[]; return (T*)words; }
};

// The block that finishes last adds up the sums of all.
template <class T> __global__ void single_pass(const T* in, volatile T* sums, unsigned* finished) {
    __shared__ bool is_last;
    T* mine = SharedMemory<T>();
    mine[threadIdx.x] = in[__umul24(blockIdx.x, blockDim.x) + threadIdx.x];
    for (unsigned s = blockDim.x / 2; __syncthreads(), s > 0; s >>= 1)
        if (threadIdx.x < s) mine[threadIdx.x] += mine[threadIdx.x + s];
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = mine[0];
        __threadfence();
        is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x == 0)
        for (int k = 1; k < gridDim.x; k++) sums[0] += sums[k];
}
template __global__ void single_pass(const long long*, volatile long long*, unsigned*);

template <int N> class Lifting {
    int line[N + 2];
    struct Predict { __device__ void operator()(int p, int& c, int n) const { c -= (p + n) / 2; } };
    template <class F> __device__ void each_odd(const F& f) {
        if (threadIdx.x & 1) f(line[threadIdx.x - 1], line[threadIdx.x], line[threadIdx.x + 1]);
    }

public:
    __device__ static void run(int* const data) {
        __shared__ Lifting self;
        self.line[threadIdx.x] = data[threadIdx.x], self.line[N] = 0;
        __syncthreads();
        self.each_odd(Predict());
        data[threadIdx.x] = self.line[threadIdx.x];
    }
};
template <int N> __launch_bounds__(N, 4) __global__ void wavelet(int* const data) { Lifting<N>::run(data); }

__global__ void pitched(cudaPitchedPtr image, cudaExtent extent) {
    float* row = (float*)((char*)image.ptr + threadIdx.x * image.pitch);
    row[extent.width - 1] = threadIdx.x;
}

struct __attribute__((packed)) Code { char kind; unsigned long long bits : 40; };

__global__ void odd_widths(Code* codes, uchar3* pixels, const long long* in, long long (*out)[8]) {
    int t = threadIdx.x;
    codes[t].bits += codes[t].kind;
    uchar3 pixel = pixels[t];
    pixel.y++, pixels[t] = pixel;
    __int128 product = (__int128)in[t] * in[t + 1], divisor = in[t + 2];
    __int128 results[] = {product / divisor, product % divisor + (product < 0), product >> 9 * t,
                          __int128((unsigned __int128)product << 9 * t) - divisor};
    memcpy(out[t], results, sizeof results);
}

#ifdef __DRIVER_TYPES_H__
#define CHECK(call) if (call != cudaSuccess) exit(1)
#endif

int main() {
    int* data;
    struct timeval start;
    gettimeofday(&start, NULL);
    CHECK(cudaMalloc<int>(&data, 64));
    wavelet<8><<<1, 8>>>(data);
}
