__device__ int calls = 5;
__constant__ int gain;

__global__ void count(int *out) { out[0] = ++calls * gain; }

__global__ void maybe(const int *given, int *out) { out[0] = given ? 1 : -1; }

__global__ void swap_halves(float4 *v) { float4 a = v[0]; v[0] = make_float4(a.z, a.w, a.x, a.y); }

__global__ void reverse(int *x) {
    extern __shared__ int all[];
    all[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = all[blockDim.x - 1 - threadIdx.x];
}

struct Holder { int *items; int count; };
__global__ void inside(Holder holder) { holder.items[0] = holder.count; }
