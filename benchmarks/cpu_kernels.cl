// The ten kernels of suite/baseline.cu in OpenCL C, statement by statement.

kernel void saxpy(float a, global const float* x, global float* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

kernel void matmul(global const double* a, global const double* b, global double* c, int n) {
    int row = get_global_id(1), col = get_global_id(0);
    if (row >= n || col >= n) return;
    double dot = 0;
    for (int k = 0; k < n; k++) dot += a[row * n + k] * b[k * n + col];
    c[row * n + col] = dot;
}

#define T 16

kernel void matmul_tiled(global const double* a, global const double* b, global double* c, int n) {
    local double left[T][T], right[T][T];
    int x = get_local_id(0), y = get_local_id(1);
    int row = get_group_id(1) * T + y, col = get_group_id(0) * T + x;
    double dot = 0;
    for (int base = 0; base < n; base += T) {
        left[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
        right[y][x] = col < n && base + y < n ? b[(base + y) * n + col] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < T; k++) dot += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n && col < n) c[row * n + col] = dot;
}

kernel void mandelbrot(global int* escape, int n, int limit) {
    int row = get_global_id(1), col = get_global_id(0);
    if (row >= n || col >= n) return;
    float cr = 3.0f * col / n - 2.0f, ci = 3.0f * row / n - 1.5f, zr = 0, zi = 0;
    int steps = 0;
    while (steps < limit && zr * zr + zi * zi <= 4.0f) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
        steps++;
    }
    escape[row * n + col] = steps;
}

kernel void jacobi(global const float* u, global float* out, int n) {
    int row = get_global_id(1), col = get_global_id(0);
    if (row < 1 || col < 1 || row >= n - 1 || col >= n - 1) return;
    int at = row * n + col;
    out[at] = 0.25f * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n]);
}

kernel void nbody(global const float* x, global const float* y, global const float* z,
                  global float* ax, global float* ay, global float* az, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float sx = 0, sy = 0, sz = 0;
    for (int j = 0; j < n; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        float inv = rsqrt(dx * dx + dy * dy + dz * dz + 1e-3f);
        float pull = inv * inv * inv;
        sx += dx * pull;
        sy += dy * pull;
        sz += dz * pull;
    }
    ax[i] = sx;
    ay[i] = sy;
    az[i] = sz;
}

kernel void histogram(global const uchar* data, global int* counts, int n) {
    local int mine[256];
    mine[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) atomic_add(&mine[data[i]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[get_local_id(0)], mine[get_local_id(0)]);
}

__attribute__((intel_reqd_sub_group_size(32)))
kernel void warp_sum(global const float* x, global atomic_float* total, int n) {
    float part = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) part += x[i];
    for (int step = 16; step > 0; step /= 2) part += intel_sub_group_shuffle_down(part, part, step);
    if (get_local_id(0) % 32 == 0) atomic_fetch_add_explicit(total, part, memory_order_relaxed);
}

kernel void black_scholes(global const float* spot, global const float* strike,
                          global const float* years, global float* call, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    const float rate = 0.02f, vol = 0.3f, root_half = 0.70710678f;
    float spread = vol * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
    float d2 = d1 - spread;
    call[i] = spot[i] * 0.5f * (1.0f + erf(d1 * root_half))
            - strike[i] * exp(-rate * years[i]) * 0.5f * (1.0f + erf(d2 * root_half));
}

kernel void fir(global const float* x, global const float* taps, global float* y, int n, int width) {
    int i = get_global_id(0);
    if (i >= n - width) return;
    y[i] = 0;
    for (int k = 0; k < width; k++) y[i] += taps[k] * x[i + k];
}
