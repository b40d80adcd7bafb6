// Ten kernels of other kinds, written as plainly as those of baseline.cu.

extern "C" __global__ void transpose(const float* a, float* out, int n) {
    const int T = 16;
    __shared__ float tile[T][T + 1];
    int x = threadIdx.x, y = threadIdx.y;
    int left = blockIdx.x * T, top = blockIdx.y * T;
    if (top + y < n && left + x < n) tile[y][x] = a[(top + y) * n + left + x];
    __syncthreads();
    if (left + y < n && top + x < n) out[(left + y) * n + top + x] = tile[x][y];
}

extern "C" __global__ void convolve(const float* image, const float* weights, float* out,
                                    int n, int radius) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n || col >= n) return;
    int side = 2 * radius + 1;
    float total = 0;
    for (int i = 0; i < side; i++) {
        int r = min(max(row + i - radius, 0), n - 1);
        for (int j = 0; j < side; j++) {
            int c = min(max(col + j - radius, 0), n - 1);
            total += weights[i * side + j] * image[r * n + c];
        }
    }
    out[row * n + col] = total;
}

extern "C" __global__ void sparse_product(const int* starts, const int* columns, const float* values,
                                          const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n) return;
    float total = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    y[row] = total;
}

extern "C" __global__ void softmax(const float* x, float* y, int width) {
    __shared__ float parts[256];
    int t = threadIdx.x, start = blockIdx.x * width;
    float most = -1e30f;
    for (int k = t; k < width; k += 256) most = fmaxf(most, x[start + k]);
    parts[t] = most;
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) parts[t] = fmaxf(parts[t], parts[t + step]);
        __syncthreads();
    }
    most = parts[0];
    __syncthreads();
    float total = 0;
    for (int k = t; k < width; k += 256) total += expf(x[start + k] - most);
    parts[t] = total;
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) parts[t] += parts[t + step];
        __syncthreads();
    }
    total = parts[0];
    for (int k = t; k < width; k += 256) y[start + k] = expf(x[start + k] - most) / total;
}

extern "C" __global__ void kmeans(const float* points, const float* centres, int* nearest,
                                  int n, int clusters, int dims) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float least = 1e30f;
    int best = 0;
    for (int c = 0; c < clusters; c++) {
        float distance = 0;
        for (int d = 0; d < dims; d++) {
            float gap = points[i * dims + d] - centres[c * dims + d];
            distance += gap * gap;
        }
        if (distance < least) {
            least = distance;
            best = c;
        }
    }
    nearest[i] = best;
}

extern "C" __global__ void scan(const int* x, int* sums, int n) {
    __shared__ int parts[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    parts[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int step = 1; step < 256; step *= 2) {
        int before = t >= step ? parts[t - step] : 0;
        __syncthreads();
        parts[t] += before;
        __syncthreads();
    }
    if (i < n) sums[i] = parts[t];
}

extern "C" __global__ void greyscale(const unsigned char* rgb, unsigned char* grey, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

extern "C" __global__ void matvec(const float* a, const float* x, float* y, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float part = 0;
    for (int k = lane; k < cols; k += 32) part += a[row * cols + k] * x[k];
    for (int step = 16; step > 0; step /= 2) part += __shfl_down_sync(0xffffffffu, part, step);
    if (lane == 0) y[row] = part;
}

extern "C" __global__ void heat(const float* u, float* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
    int at = (z * n + y) * n + x;
    float around = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n];
    out[at] = 0.4f * u[at] + 0.1f * around;
}

extern "C" __global__ void bitonic_step(float* keys, int n, int run, int gap) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int other = i ^ gap;
    if (other <= i || other >= n) return;
    float a = keys[i], b = keys[other];
    if ((a > b) == ((i & run) == 0)) {
        keys[i] = b;
        keys[other] = a;
    }
}
