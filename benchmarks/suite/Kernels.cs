// The ten kernels of baseline.cu in C#, statement by statement.
using System;
using GpuBuild;

public static class Kernels
{
    [Kernel]
    public static void Saxpy(float a, float[] x, float[] y, int n)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i < n) y[i] = a * x[i] + y[i];
    }

    [Kernel]
    public static void Matmul(double[] a, double[] b, double[] c, int n)
    {
        int row = Gpu.BlockIdx.Y * Gpu.BlockDim.Y + Gpu.ThreadIdx.Y;
        int col = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (row >= n || col >= n) return;
        double dot = 0;
        for (int k = 0; k < n; k++) dot += a[row * n + k] * b[k * n + col];
        c[row * n + col] = dot;
    }

    [Kernel]
    public static void MatmulTiled(double[] a, double[] b, double[] c, int n)
    {
        const int T = 16;
        var left = Gpu.Shared<double>(T, T);
        var right = Gpu.Shared<double>(T, T);
        int x = Gpu.ThreadIdx.X, y = Gpu.ThreadIdx.Y;
        int row = Gpu.BlockIdx.Y * T + y, col = Gpu.BlockIdx.X * T + x;
        double dot = 0;
        for (int start = 0; start < n; start += T)
        {
            left[y, x] = row < n && start + x < n ? a[row * n + start + x] : 0;
            right[y, x] = col < n && start + y < n ? b[(start + y) * n + col] : 0;
            Gpu.Barrier();
            for (int k = 0; k < T; k++) dot += left[y, k] * right[k, x];
            Gpu.Barrier();
        }
        if (row < n && col < n) c[row * n + col] = dot;
    }

    [Kernel]
    public static void Mandelbrot(int[] escape, int n, int limit)
    {
        int row = Gpu.BlockIdx.Y * Gpu.BlockDim.Y + Gpu.ThreadIdx.Y;
        int col = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (row >= n || col >= n) return;
        float cr = 3.0f * col / n - 2.0f, ci = 3.0f * row / n - 1.5f, zr = 0, zi = 0;
        int steps = 0;
        while (steps < limit && zr * zr + zi * zi <= 4.0f)
        {
            float next = zr * zr - zi * zi + cr;
            zi = 2.0f * zr * zi + ci;
            zr = next;
            steps++;
        }
        escape[row * n + col] = steps;
    }

    [Kernel]
    public static void Jacobi(float[] u, float[] result, int n)
    {
        int row = Gpu.BlockIdx.Y * Gpu.BlockDim.Y + Gpu.ThreadIdx.Y;
        int col = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (row < 1 || col < 1 || row >= n - 1 || col >= n - 1) return;
        int at = row * n + col;
        result[at] = 0.25f * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n]);
    }

    [Kernel]
    public static void Nbody(float[] x, float[] y, float[] z, float[] ax, float[] ay, float[] az, int n)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i >= n) return;
        float sx = 0, sy = 0, sz = 0;
        for (int j = 0; j < n; j++)
        {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inv = Gpu.Rsqrt(dx * dx + dy * dy + dz * dz + 1e-3f);
            float pull = inv * inv * inv;
            sx += dx * pull;
            sy += dy * pull;
            sz += dz * pull;
        }
        ax[i] = sx;
        ay[i] = sy;
        az[i] = sz;
    }

    [Kernel]
    public static void Histogram(byte[] data, int[] counts, int n)
    {
        var mine = Gpu.Shared<int>(256);
        mine[Gpu.ThreadIdx.X] = 0;
        Gpu.Barrier();
        for (int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X; i < n; i += Gpu.GridDim.X * Gpu.BlockDim.X)
            Gpu.AtomicAdd(ref mine[data[i]], 1);
        Gpu.Barrier();
        Gpu.AtomicAdd(ref counts[Gpu.ThreadIdx.X], mine[Gpu.ThreadIdx.X]);
    }

    [Kernel]
    public static void WarpSum(float[] x, float[] total, int n)
    {
        float part = 0;
        for (int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X; i < n; i += Gpu.GridDim.X * Gpu.BlockDim.X)
            part += x[i];
        for (int step = 16; step > 0; step /= 2) part += Gpu.ShuffleDown(part, step);
        if (Gpu.ThreadIdx.X % 32 == 0) Gpu.AtomicAdd(ref total[0], part);
    }

    [Kernel]
    public static void BlackScholes(float[] spot, float[] strike, float[] years, float[] call, int n)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i >= n) return;
        const float rate = 0.02f, vol = 0.3f, rootHalf = 0.70710678f;
        float spread = vol * MathF.Sqrt(years[i]);
        float d1 = (MathF.Log(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
        float d2 = d1 - spread;
        call[i] = spot[i] * 0.5f * (1.0f + Gpu.Erf(d1 * rootHalf))
                - strike[i] * MathF.Exp(-rate * years[i]) * 0.5f * (1.0f + Gpu.Erf(d2 * rootHalf));
    }

    [Kernel]
    public static void Fir(float[] x, float[] taps, float[] y, int n, int width)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i >= n - width) return;
        y[i] = 0;
        for (int k = 0; k < width; k++) y[i] += taps[k] * x[i + k];
    }
}
