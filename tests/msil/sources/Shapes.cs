// A library that another assembly's kernels call.
namespace Shapes;

public interface IArea<T> { T Area(); }

public struct Rectangle(float width, float height) : IArea<float>
{
    public static readonly float[] Margins = [0.5f, 2];
    public readonly float Area() => (width + Margins[1]) * height;

    public static class Tools
    {
        public static T AreaOf<TShape, T>(TShape shape) where TShape : IArea<T> => shape.Area();
    }
}
