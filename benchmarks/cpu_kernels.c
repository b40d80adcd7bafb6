// The ten kernels of suite/baseline.cu as plain C with OpenMP: loops take the place of the grid,
// and reduction clauses that of the atomics, so the histogram and the sum read memory in order.

#include <math.h>

void saxpy(float a, const float* x, float* y, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

void matmul(const double* a, const double* b, double* c, int n) {
#pragma omp parallel for
    for (int row = 0; row < n; row++)
        for (int col = 0; col < n; col++) {
            double dot = 0;
            for (int k = 0; k < n; k++) dot += a[row * n + k] * b[k * n + col];
            c[row * n + col] = dot;
        }
}

enum { T = 16 };

void matmul_tiled(const double* a, const double* b, double* c, int n) {
#pragma omp parallel for collapse(2)
    for (int top = 0; top < n; top += T)
        for (int start = 0; start < n; start += T) {
            double left[T][T], right[T][T], dot[T][T] = {{0}};
            for (int base = 0; base < n; base += T) {
                for (int y = 0; y < T; y++)
                    for (int x = 0; x < T; x++) {
                        int row = top + y, col = start + x;
                        left[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
                        right[y][x] = col < n && base + y < n ? b[(base + y) * n + col] : 0;
                    }
                for (int y = 0; y < T; y++)
                    for (int x = 0; x < T; x++)
                        for (int k = 0; k < T; k++) dot[y][x] += left[y][k] * right[k][x];
            }
            for (int y = 0; y < T && top + y < n; y++)
                for (int x = 0; x < T && start + x < n; x++)
                    c[(top + y) * n + start + x] = dot[y][x];
        }
}

void mandelbrot(int* escape, int n, int limit) {
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < n; row++)
        for (int col = 0; col < n; col++) {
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
}

void jacobi(const float* u, float* out, int n) {
#pragma omp parallel for
    for (int row = 1; row < n - 1; row++)
        for (int col = 1; col < n - 1; col++) {
            int at = row * n + col;
            out[at] = 0.25f * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n]);
        }
}

void nbody(const float* x, const float* y, const float* z, float* ax, float* ay, float* az, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        float sx = 0, sy = 0, sz = 0;
        for (int j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inv = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + 1e-3f);
            float pull = inv * inv * inv;
            sx += dx * pull;
            sy += dy * pull;
            sz += dz * pull;
        }
        ax[i] = sx;
        ay[i] = sy;
        az[i] = sz;
    }
}

void histogram(const unsigned char* data, int* counts, int n) {
#pragma omp parallel for reduction(+ : counts[:256])
    for (int i = 0; i < n; i++) counts[data[i]]++;
}

void warp_sum(const float* x, float* total, int n) {
    float sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int i = 0; i < n; i++) sum += x[i];
    *total += sum;
}

void black_scholes(const float* spot, const float* strike, const float* years, float* call, int n) {
    const float rate = 0.02f, vol = 0.3f, root_half = 0.70710678f;
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        float spread = vol * sqrtf(years[i]);
        float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
        float d2 = d1 - spread;
        call[i] = spot[i] * 0.5f * (1.0f + erff(d1 * root_half))
                - strike[i] * expf(-rate * years[i]) * 0.5f * (1.0f + erff(d2 * root_half));
    }
}

void fir(const float* x, const float* taps, float* y, int n, int width) {
#pragma omp parallel for
    for (int i = 0; i < n - width; i++) {
        y[i] = 0;
        for (int k = 0; k < width; k++) y[i] += taps[k] * x[i + k];
    }
}
