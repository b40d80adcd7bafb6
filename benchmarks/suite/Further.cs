// The ten kernels of further.cu in C#, statement by statement.
using System;
using GpuBuild;

public static class Further
{
    [Kernel]
    public static void Transpose(float[] a, float[] result, int n)
    {
        const int T = 16;
        var tile = Gpu.Shared<float>(T, T + 1);
        int x = Gpu.ThreadIdx.X, y = Gpu.ThreadIdx.Y;
        int left = Gpu.BlockIdx.X * T, top = Gpu.BlockIdx.Y * T;
        if (top + y < n && left + x < n) tile[y, x] = a[(top + y) * n + left + x];
        Gpu.Barrier();
        if (left + y < n && top + x < n) result[(left + y) * n + top + x] = tile[x, y];
    }

    [Kernel]
    public static void Convolve(float[] image, float[] weights, float[] result, int n, int radius)
    {
        int row = Gpu.BlockIdx.Y * Gpu.BlockDim.Y + Gpu.ThreadIdx.Y;
        int col = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (row >= n || col >= n) return;
        int side = 2 * radius + 1;
        float total = 0;
        for (int i = 0; i < side; i++)
        {
            int r = Math.Min(Math.Max(row + i - radius, 0), n - 1);
            for (int j = 0; j < side; j++)
            {
                int c = Math.Min(Math.Max(col + j - radius, 0), n - 1);
                total += weights[i * side + j] * image[r * n + c];
            }
        }
        result[row * n + col] = total;
    }

    [Kernel]
    public static void SparseProduct(int[] starts, int[] columns, float[] values, float[] x, float[] y, int n)
    {
        int row = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (row >= n) return;
        float total = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
        y[row] = total;
    }

    [Kernel]
    public static void Softmax(float[] x, float[] y, int width)
    {
        var parts = Gpu.Shared<float>(256);
        int t = Gpu.ThreadIdx.X, start = Gpu.BlockIdx.X * width;
        float most = -1e30f;
        for (int k = t; k < width; k += 256) most = float.MaxNumber(most, x[start + k]);
        parts[t] = most;
        Gpu.Barrier();
        for (int step = 128; step > 0; step /= 2)
        {
            if (t < step) parts[t] = float.MaxNumber(parts[t], parts[t + step]);
            Gpu.Barrier();
        }
        most = parts[0];
        Gpu.Barrier();
        float total = 0;
        for (int k = t; k < width; k += 256) total += MathF.Exp(x[start + k] - most);
        parts[t] = total;
        Gpu.Barrier();
        for (int step = 128; step > 0; step /= 2)
        {
            if (t < step) parts[t] += parts[t + step];
            Gpu.Barrier();
        }
        total = parts[0];
        for (int k = t; k < width; k += 256) y[start + k] = MathF.Exp(x[start + k] - most) / total;
    }

    [Kernel]
    public static void Kmeans(float[] points, float[] centres, int[] nearest, int n, int clusters, int dims)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i >= n) return;
        float least = 1e30f;
        int best = 0;
        for (int c = 0; c < clusters; c++)
        {
            float distance = 0;
            for (int d = 0; d < dims; d++)
            {
                float gap = points[i * dims + d] - centres[c * dims + d];
                distance += gap * gap;
            }
            if (distance < least)
            {
                least = distance;
                best = c;
            }
        }
        nearest[i] = best;
    }

    [Kernel]
    public static void Scan(int[] x, int[] sums, int n)
    {
        var parts = Gpu.Shared<int>(256);
        int t = Gpu.ThreadIdx.X, i = Gpu.BlockIdx.X * Gpu.BlockDim.X + t;
        parts[t] = i < n ? x[i] : 0;
        Gpu.Barrier();
        for (int step = 1; step < 256; step *= 2)
        {
            int before = t >= step ? parts[t - step] : 0;
            Gpu.Barrier();
            parts[t] += before;
            Gpu.Barrier();
        }
        if (i < n) sums[i] = parts[t];
    }

    [Kernel]
    public static void Greyscale(byte[] rgb, byte[] grey, int n)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        if (i < n) grey[i] = (byte)((77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8);
    }

    [Kernel]
    public static void Matvec(float[] a, float[] x, float[] y, int rows, int cols)
    {
        int row = (Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X) / 32, lane = Gpu.ThreadIdx.X % 32;
        if (row >= rows) return;
        float part = 0;
        for (int k = lane; k < cols; k += 32) part += a[row * cols + k] * x[k];
        for (int step = 16; step > 0; step /= 2) part += Gpu.ShuffleDown(part, step);
        if (lane == 0) y[row] = part;
    }

    [Kernel]
    public static void Heat(float[] u, float[] result, int n)
    {
        int x = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        int y = Gpu.BlockIdx.Y * Gpu.BlockDim.Y + Gpu.ThreadIdx.Y;
        int z = Gpu.BlockIdx.Z * Gpu.BlockDim.Z + Gpu.ThreadIdx.Z;
        if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
        int at = (z * n + y) * n + x;
        float around = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n];
        result[at] = 0.4f * u[at] + 0.1f * around;
    }

    [Kernel]
    public static void BitonicStep(float[] keys, int n, int run, int gap)
    {
        int i = Gpu.BlockIdx.X * Gpu.BlockDim.X + Gpu.ThreadIdx.X;
        int other = i ^ gap;
        if (other <= i || other >= n) return;
        float a = keys[i], b = keys[other];
        if ((a > b) == ((i & run) == 0))
        {
            keys[i] = b;
            keys[other] = a;
        }
    }
}
