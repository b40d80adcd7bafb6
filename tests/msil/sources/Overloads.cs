using System.Numerics;
using GpuBuild;

public static class Overloads
{
    [Kernel] public static void Ramp(float[] y, float start, float step) => y[0] = start + 10 * step;
    [Kernel] public static void Ramp(double[] y, double step, double start) => y[0] = start + 10 * step;

    // Each stores its own number.
    [Kernel] public static void Which(int[] y) => y[0] = 1;
    [Kernel] public static void Which(int[,] grid) => grid[0, 0] = 2;
    [Kernel] public static void Which(int[] y, int count) => y[0] = 3;
    [Kernel] public static void Which(int[] y, float gain) => y[0] = 4;
    [Kernel] public static void Which(int[] y, float[] gains) => y[0] = 5;
    [Kernel] public static void Which(int[] y, bool flag) => y[0] = 6;
    [Kernel] public static void Which(int[] y, Vector2 point) => y[0] = 7;
    [Kernel] public static void Which(int[] y, (int, int) pair) => y[0] = 8;
    [Kernel] public static void Which(int[] y, int a, float b) => y[0] = 9;
    [Kernel] public static void Which(int[] y, float a, int c) => y[0] = 10;
    [Kernel] public static void Which(long[] wide) => Gpu.ForAll(wide.Length, i => wide[i] = 11);
}
