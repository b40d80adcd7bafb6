using GpuBuild;
using Shapes;

public static class UsesShapes
{
    [Kernel]
    public static void Areas(Rectangle[] shapes, float[] areas)
    {
        for (int i = 0; i < areas.Length; i++) areas[i] = Rectangle.Tools.AreaOf<Rectangle, float>(shapes[i]) + Rectangle.Margins[i & 1];
    }
}
