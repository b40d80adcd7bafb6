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
