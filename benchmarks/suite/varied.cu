// Kernels of many kinds, on odd sizes and small grids too. Sizes come after the other arguments.

#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)

struct Particle { float x, y, vx, vy; };

__device__ float block_sum(float value) {
    __shared__ float parts[32];
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = threadIdx.x % 32 < blockDim.x / 32 ? parts[threadIdx.x % 32] : 0;
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

extern "C" __global__ void layer_norm(const float* x, const float* gain, const float* bias,
                                      float* out, int width) {
    int start = blockIdx.x * width;
    float total = 0;
    for (int k = threadIdx.x; k < width; k += blockDim.x) total += x[start + k];
    float mean = block_sum(total) / width, squares = 0;
    for (int k = threadIdx.x; k < width; k += blockDim.x)
        squares += (x[start + k] - mean) * (x[start + k] - mean);
    float scale = rsqrtf(block_sum(squares) / width + 1e-5f);
    for (int k = threadIdx.x; k < width; k += blockDim.x)
        out[start + k] = (x[start + k] - mean) * scale * gain[k] + bias[k];
}

extern "C" __global__ void box_blur(const float* image, float* out, int height, int width) {
    int x = X, y = Y;
    if (x >= width || y >= height) return;
    float total = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            total += image[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
    out[y * width + x] = total / 9;
}

extern "C" __global__ void laplacian(const float* u, float* out, int depth, int height, int width) {
    int x = X, y = Y;
    if (x >= width || y >= height) return;
    auto at = [=](int z, int y, int x) { return (z * height + y) * width + x; };
    for (int z = 0; z < depth; z++) {
        float total = u[at(z, y, max(x - 1, 0))] + u[at(z, y, min(x + 1, width - 1))];
        total += u[at(z, max(y - 1, 0), x)] + u[at(z, min(y + 1, height - 1), x)];
        total += u[at(max(z - 1, 0), y, x)] + u[at(min(z + 1, depth - 1), y, x)];
        out[at(z, y, x)] = total - 6 * u[at(z, y, x)];
    }
}

extern "C" __global__ void resize(const float* image, float* out, float scale, int height, int width,
                                  int new_height, int new_width) {
    int x = X, y = Y;
    if (x >= new_width || y >= new_height) return;
    float fx = x * scale, fy = y * scale;
    int x0 = fx, y0 = fy;
    int x1 = min(x0 + 1, width - 1), y1 = min(y0 + 1, height - 1);
    float a = fx - x0, b = fy - y0;
    float top = image[y0 * width + x0] * (1 - a) + image[y0 * width + x1] * a;
    float bottom = image[y1 * width + x0] * (1 - a) + image[y1 * width + x1] * a;
    out[y * new_width + x] = top * (1 - b) + bottom * b;
}

extern "C" __global__ void brighten(const unsigned char* image, unsigned char* out, float factor,
                                    int height, int width, int channels) {
    int x = X, y = Y;
    if (x < width && y < height)
        for (int c = 0; c < channels; c++) {
            int i = (y * width + x) * channels + c;
            out[i] = fminf(image[i] * factor, 255);
        }
}

extern "C" __global__ void monte_carlo(int* hits, int samples, int n) {
    int i = X;
    if (i >= n) return;
    unsigned state = i * 2654435761u;
    int inside = 0;
    for (int k = 0; k < samples; k++) {
        state = state * 1664525 + 1013904223;
        float x = (state >> 8) / 16777216.0f;
        state = state * 1664525 + 1013904223;
        float y = (state >> 8) / 16777216.0f;
        if (x * x + y * y < 1) inside++;
    }
    hits[i] = inside;
}

extern "C" __global__ void digit_counts(const unsigned* keys, int* counts, int shift, int n) {
    __shared__ int own[16];
    int t = threadIdx.x, i = X;
    if (t < 16) own[t] = 0;
    __syncthreads();
    if (i < n) atomicAdd(&own[(keys[i] >> shift) & 15], 1);
    __syncthreads();
    if (t < 16) counts[t * gridDim.x + blockIdx.x] = own[t];
}

extern "C" __global__ void batched_matvec(const float* a, const float* x, float* y, int n) {
    int i = X;
    if (i >= n) return;
    for (int r = 0; r < 4; r++) {
        float total = 0;
        for (int c = 0; c < 4; c++) total += a[i * 16 + r * 4 + c] * x[i * 4 + c];
        y[i * 4 + r] = total;
    }
}

extern "C" __global__ void embedding(const float* table, const int* ids, float* out, int width) {
    int token = blockIdx.x;
    for (int k = threadIdx.x; k < width; k += blockDim.x)
        out[token * width + k] = table[ids[token] * width + k];
}

extern "C" __global__ void max_pool(const float* x, float* out, int side, int n) {
    int i = X;
    if (i >= n) return;
    int half = side / 2;
    int col = i % half, row = i / half % half, plane = i / (half * half);
    float best = -1e30f;
    for (int dy = 0; dy < 2; dy++)
        for (int dx = 0; dx < 2; dx++)
            best = fmaxf(best, x[(plane * side + 2 * row + dy) * side + 2 * col + dx]);
    out[i] = best;
}

extern "C" __global__ void distances(const float* a, const float* b, float* out, int n, int m,
                                     int dims) {
    int j = X, i = Y;
    if (i < n && j < m) {
        float total = 0;
        for (int k = 0; k < dims; k++) {
            float gap = a[i * dims + k] - b[j * dims + k];
            total += gap * gap;
        }
        out[i * m + j] = sqrtf(total);
    }
}

extern "C" __global__ void search_step(const int* starts, const int* neighbours, int* levels,
                                       int level, int n) {
    int node = X;
    if (node < n && levels[node] == level)
        for (int k = starts[node], end = starts[node + 1]; k < end; k++)
            if (levels[neighbours[k]] < 0) levels[neighbours[k]] = level + 1;
}

extern "C" __global__ void triad(const double* a, const double* b, double* out, double scale,
                                 long long n) {
    long long first = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    for (long long i = first; i < n; i += (long long)gridDim.x * blockDim.x)
        out[i] = a[i] + scale * b[i];
}

extern "C" __global__ void normal_density(const double* x, double* out, int n) {
    int i = X;
    if (i < n) out[i] = exp(-0.5 * x[i] * x[i]) * 0.3989422804014327;
}

extern "C" __global__ void small_product(const float* a, const float* b, float* out, int n,
                                         int inner, int m) {
    int col = X, row = Y;
    if (row < n && col < m) {
        float total = 0;
        for (int k = 0; k < inner; k++) total += a[row * inner + k] * b[k * m + col];
        out[row * m + col] = total;
    }
}

extern "C" __global__ void column_means(const float* x, float* out, int rows, int cols) {
    int col = X;
    if (col < cols) {
        float total = 0;
        for (int row = 0; row < rows; row++) total += x[row * cols + col];
        out[col] = total / rows;
    }
}

extern "C" __global__ void row_argmax(const float* x, int* out, int rows, int cols) {
    int row = X;
    if (row < rows) {
        float best = x[row * cols];
        int where = 0;
        for (int k = 1; k < cols; k++)
            if (x[row * cols + k] > best) best = x[row * cols + k], where = k;
        out[row] = where;
    }
}

extern "C" __global__ void adam(float* weights, const float* gradient, float* m, float* v,
                                float rate, int n) {
    int i = X;
    if (i < n) {
        m[i] = 0.9f * m[i] + 0.1f * gradient[i];
        v[i] = 0.999f * v[i] + 0.001f * gradient[i] * gradient[i];
        weights[i] -= rate * m[i] / (sqrtf(v[i]) + 1e-8f);
    }
}

extern "C" __global__ void advance(Particle* particles, float dt, int n) {
    int i = X;
    if (i < n) {
        Particle p = particles[i];
        float vy = p.vy - 9.81f * dt;
        particles[i] = {p.x + p.vx * dt, p.y + vy * dt, p.vx * 0.99f, vy};
    }
}

extern "C" __global__ void life(const unsigned char* cells, unsigned char* out, int height,
                                int width) {
    int x = X, y = Y;
    if (x >= width || y >= height) return;
    int around = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (dx != 0 || dy != 0)
                around += cells[(y + dy + height) % height * width + (x + dx + width) % width];
    out[y * width + x] = around == 3 || (around == 2 && cells[y * width + x] == 1);
}

extern "C" __global__ void lower_bound(const float* ordered, const float* queries, int* out,
                                       int count, int n) {
    int i = X;
    if (i >= n) return;
    int low = 0, high = count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (ordered[middle] < queries[i]) low = middle + 1;
        else high = middle;
    }
    out[i] = low;
}

extern "C" __global__ void partial_dots(const float* x, const float* y, float* out, int n) {
    __shared__ float parts[256];
    int t = threadIdx.x, i = X;
    parts[t] = i < n ? x[i] * y[i] : 0;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) parts[t] += parts[t + step];
        __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = parts[0];
}
