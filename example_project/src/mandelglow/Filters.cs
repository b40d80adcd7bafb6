// The C# kernels: a Gaussian blur in two passes, and the blend that makes a glow of it.
// An image is a stack of planes, indexed [plane, row, column].
using System;
using GpuBuild;

public static class Filters
{
    const int Tile = 256;
    const int MaxRadius = 128;

    /// <summary>Blurs along rows, with a radius of up to MaxRadius.</summary>
    [Kernel(Block = [Tile])]
    public static void BlurRows(float[,,] source, float[] weights, float[,,] target)
    {
        int plane = Gpu.BlockIdx.Z, row = Gpu.BlockIdx.Y, column = Gpu.GlobalIdx.X;
        int width = source.GetLength(2), radius = weights.Length / 2, mine = Gpu.ThreadIdx.X;

        // The block reads its piece of the row once, with a margin on each side.
        var piece = Gpu.Shared<float>(Tile + 2 * MaxRadius);
        int start = column - mine - radius;
        for (int k = mine; k < Tile + 2 * radius; k += Tile)
            piece[k] = source[plane, row, Math.Clamp(start + k, 0, width - 1)];
        Gpu.Barrier();

        if (column >= width) return;
        float sum = 0;
        for (int k = 0; k < weights.Length; k++) sum += weights[k] * piece[mine + k];
        target[plane, row, column] = sum;
    }

    /// <summary>Blurs along columns.</summary>
    [Kernel]
    public static void BlurColumns(float[,,] source, float[] weights, float[,,] target)
    {
        int plane = Gpu.GlobalIdx.Z, row = Gpu.GlobalIdx.Y, column = Gpu.GlobalIdx.X;
        int height = source.GetLength(1), radius = weights.Length / 2;
        if (plane >= source.GetLength(0) || row >= height || column >= source.GetLength(2)) return;
        float sum = 0;
        for (int k = 0; k < weights.Length; k++)
            sum += weights[k] * source[plane, Math.Clamp(row + k - radius, 0, height - 1), column];
        target[plane, row, column] = sum;
    }

    /// <summary>Adds an image's blur to it, as bytes indexed [row, column, channel].</summary>
    [Kernel]
    public static void Glow(float[,,] sharp, float[,,] blurred, float strength, byte[,,] pixels)
    {
        int row = Gpu.GlobalIdx.Y, column = Gpu.GlobalIdx.X;
        if (row >= pixels.GetLength(0) || column >= pixels.GetLength(1)) return;
        for (int channel = 0; channel < 3; channel++)
        {
            float halo = strength * blurred[channel, row, column];
            float light = Screen(sharp[channel, row, column], halo);
            pixels[row, column, channel] = (byte)(Math.Clamp(light, 0f, 1f) * 255 + 0.5f);
        }
    }

    static float Screen(float a, float b) => 1 - (1 - a) * (1 - b);
}
