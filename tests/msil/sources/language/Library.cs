// The numeric parts of the base library.

struct GenericMaths : ICase
{
    static void Number<T>(ref Probe p, T a, T b) where T : INumber<T>, IMinMaxValue<T>
    {
        var d = new Digest();
        void Add(T value) { d.Add(double.CreateTruncating(value)); d.Add(long.CreateTruncating(value)); }
        T divisor = T.IsZero(b) || b == -T.One ? T.One + T.One : b, next = a;
        Add(a + b); Add(a * b - T.One); Add(a / divisor); Add(-a); Add(++next); Add(T.MaxValue); Add(T.MinValue);
        p.Put(d.Value);
        Add(T.Max(a, b)); Add(T.Min(a, b)); Add(T.MaxMagnitude(a, b)); Add(T.MinMagnitudeNumber(a, b)); Add(T.MaxNumber(a, b));
        Add(T.Clamp(a, T.Zero, T.One)); Add(T.Abs(a == T.MinValue ? T.One : a));
        p.Put(d.Value);
        d.Add(a < b); d.Add(a >= b); d.Add(a.CompareTo(b)); d.Add(a.Equals(b)); d.Add(T.IsNegative(a)); d.Add(T.IsOddInteger(a));
        d.Add(T.IsEvenInteger(a)); d.Add(T.IsInteger(a)); d.Add(T.IsNormal(a)); d.Add(T.IsSubnormal(a)); d.Add(T.IsFinite(a));
        p.Put(d.Value);
        Add(T.CreateSaturating(p.A)); Add(T.CreateSaturating((uint)p.I)); Add(T.CreateTruncating(p.A)); Add(T.CreateChecked(p.I & 63));
        p.Put(d.Value);
        Add(T.CreateSaturating(p.X)); Add(T.CreateTruncating(p.F));
        p.Put(d.Value);
    }

    public static void Run(ref Probe p)
    {
        Number(ref p, (sbyte)p.I, (sbyte)p.J);
        Number(ref p, (ushort)p.I, (ushort)p.J);
        Number(ref p, p.I, p.J);
        Number(ref p, (ulong)p.A, (ulong)p.B);
        Number(ref p, (Half)p.F, (Half)p.G);
        Number(ref p, p.F, p.G);
    }
}

struct Bits : ICase
{
    static void Integer<T>(ref Probe p, T a, int n) where T : IBinaryInteger<T>
    {
        var d = new Digest();
        void Add(T value) => d.Add(long.CreateTruncating(value));
        Add(a << n); Add(a >> n); Add(a >>> n); Add(~a & T.AllBitsSet ^ T.One); Add(T.RotateLeft(a, n)); Add(T.RotateRight(a, n));
        p.Put(d.Value);
        Add(T.PopCount(a)); Add(T.LeadingZeroCount(a)); Add(T.TrailingZeroCount(a)); Add(T.Log2(a >>> 1)); d.Add(T.IsPow2(a));
        Add(T.DivRem(a, T.One + T.One + T.One).Remainder); d.Add(T.Sign(a));
        p.Put(d.Value);
    }

    public static void Run(ref Probe p)
    {
        Integer(ref p, (byte)p.I, p.J); Integer(ref p, (short)p.I, p.J); Integer(ref p, (uint)p.I, p.J); Integer(ref p, p.A, p.J);
        uint u = (uint)p.I; ulong w = (ulong)p.A;
        p.Put(BitOperations.PopCount(w)); p.Put(BitOperations.LeadingZeroCount(u)); p.Put(BitOperations.TrailingZeroCount(p.A));
        p.Put(BitOperations.Log2(w)); p.Put(BitOperations.RotateLeft(u, p.J)); p.Put(BitOperations.IsPow2(p.I));
        p.Put(BitOperations.RoundUpToPowerOf2(u)); p.Put(BitOperations.RoundUpToPowerOf2(w));
        p.Put(System.Buffers.Binary.BinaryPrimitives.ReverseEndianness(p.A));
        p.Put(System.Buffers.Binary.BinaryPrimitives.ReverseEndianness((short)p.I));
        p.Put(Math.BigMul(p.I, p.J)); p.Put(Math.BigMul(w, (ulong)p.B, out ulong low)); p.Put(low);
        p.Put(Math.DivRem(p.I, 7, out int rest) * 10 + rest);
        float f = float.IsNaN(p.F) ? 1 : p.F;
        p.Put(BitConverter.SingleToUInt32Bits(f)); p.Put(BitConverter.Int32BitsToSingle(p.I)); p.Put(BitConverter.UInt64BitsToDouble(w));
        p.Put(BitConverter.HalfToInt16Bits((Half)f)); p.Put((float)BitConverter.UInt16BitsToHalf((ushort)u));
        p.Put(Gpu.PopCount(p.A) + 100 * Gpu.Clz(u)); p.Put(Gpu.BitCast<float, int>(f));
    }
}

struct ExactMaths : ICase
{
    public static void Run(ref Probe p)
    {
        float f = p.F, g = p.G;
        double x = p.X, y = p.Y;
        p.Put(Math.Max(x, y)); p.Put(Math.Min(x, y)); p.Put(MathF.Max(f, g)); p.Put(MathF.Min(f, g));
        p.Put(Math.Max(x, 0)); p.Put(Math.Min(0, x)); p.Put(Math.Max(x, -0.0)); p.Put(MathF.Min(f, 2.5f));
        p.Put(Math.Max(p.I, p.J)); p.Put(Math.Min((uint)p.I, (uint)p.J)); p.Put(Math.Clamp(p.A, -5, 300));
        p.Put(Math.Clamp(x, 0, 1)); p.Put(float.Clamp(f, 0, 1)); p.Put(Math.Abs(x)); p.Put(Math.Abs(p.I | 1));
        p.Put(Math.Sign(p.A)); p.Put(Math.Sign(double.IsNaN(x) ? 0 : x)); p.Put(Math.CopySign(3, double.IsNaN(y) ? 1 : y));
        p.Put(int.CopySign(p.I | 1, p.J));
        p.Put(Math.Sqrt(x)); p.Put(MathF.Sqrt(f)); p.Put(Math.Floor(x)); p.Put(MathF.Ceiling(f)); p.Put(Math.Truncate(x));
        p.Put(Math.Round(x)); p.Put(Math.Round(x, MidpointRounding.AwayFromZero)); p.Put(MathF.Round(f, MidpointRounding.AwayFromZero));
        p.Put(Math.Round(x, p.I & 15)); p.Put(MathF.Round(f, 2, MidpointRounding.ToNegativeInfinity));
        p.Put(Math.FusedMultiplyAdd(x, y, -x)); p.Put(Gpu.Fma(f, g, 1)); p.Put(Math.IEEERemainder(x, y));
        p.Put(Math.BitIncrement(x)); p.Put(MathF.BitDecrement(f)); p.Put((float)Half.BitIncrement((Half)f));
        p.Put(Math.ScaleB(x, p.I)); p.Put(Math.ScaleB(x, -1040 - (p.J & 63))); p.Put(MathF.ScaleB(f, p.J));
        p.Put(Math.ILogB(x)); p.Put(MathF.ILogB(f));
        p.Put(double.DegreesToRadians(x)); p.Put(float.RadiansToDegrees(f));
        var d = new Digest();
        d.Add(double.IsNaN(x)); d.Add(float.IsInfinity(f)); d.Add(double.IsNegativeInfinity(x)); d.Add(float.IsPositiveInfinity(f));
        p.Put(d.Value);
    }
}

struct NearMaths : ICase
{
    static T Logistic<T>(T x) where T : IFloatingPointIeee754<T> => T.One / (T.One + T.Exp(-x)) + T.Pi;

    public static void Run(ref Probe p)
    {
        float f = p.F, g = p.G, small = MathF.Abs(f) < 100 && MathF.Abs(f) > 1e-6f ? f : 0.3f;
        double x = p.X, y = p.Y;
        p.Near(MathF.Sin(f)); p.Near(MathF.Cos(f)); p.Near(MathF.Tan(small)); p.Near(Math.SinCos(x).Cos);
        p.Near(MathF.Asin(f)); p.Near(MathF.Acos(f)); p.Near(Math.Atan(x)); p.Near(MathF.Atan2(f, g));
        p.Near(MathF.Sinh(f)); p.Near(MathF.Cosh(f)); p.Near(MathF.Tanh(f));
        p.Near(MathF.Asinh(f)); p.Near(MathF.Acosh(f)); p.Near(MathF.Atanh(f));
        p.Near(Math.Exp(x)); p.Near(float.Exp2(f)); p.Near(float.Exp10(small)); p.Near(MathF.Cbrt(f));
        p.Near(Math.Log(x)); p.Near(MathF.Log2(f)); p.Near(MathF.Log10(f)); p.Near(MathF.Log(f, g));
        p.Near(Math.Pow(x, y)); p.Near(MathF.Pow(f, 2)); p.Near(float.Hypot(f, g)); p.Near(float.RootN(f, p.I % 5));
        p.Near(float.SinPi(f)); p.Near(float.CosPi(f)); p.Near(float.TanPi(f)); p.Near(float.AtanPi(f));
        p.Near(float.Lerp(small, 200, 0.75f)); p.Near(Logistic(f));
        p.Near(Gpu.Rsqrt(f)); p.Near(Gpu.Erf(f)); p.Near(Gpu.Erfc(f)); p.Near(Gpu.Erf(x));
    }
}

struct Vectors : ICase
{
    static void Put(ref Probe p, Vector4 v, [CallerLineNumber] int line = 0)
    {
        var d = new Digest();
        d.Add(v.X); d.Add(v.Y); d.Add(v.Z); d.Add(v.W);
        p.Put(d.Value, line);
    }

    public static void Run(ref Probe p)
    {
        Vector4 a = new(p.F, p.G, 3, p.I), b = new(new Vector2(p.G, -2), p.J, 0.5f);
        Put(ref p, a + b * 2 - Vector4.One); Put(ref p, -a * b / 3); Put(ref p, 0.5f * a / b + Vector4.UnitZ);
        Put(ref p, Vector4.Min(a, b)); Put(ref p, Vector4.Max(a, b)); Put(ref p, Vector4.SquareRoot(Vector4.Abs(a)));
        Put(ref p, Vector4.Clamp(a, Vector4.Zero, new Vector4(2)));
        p.Put(a == b); p.Put(a != a + Vector4.Zero); p.Put(a.Equals(a)); p.Put(a[p.I & 3]);
        // Small whole numbers, whose sums and products are exact in any order and if they are fused.
        Vector3 u = new(p.I % 50, p.J % 50, 4), v = new(new Vector2(1, p.J % 9), -7);
        u[p.J & 1] += 2; v.Z *= 2;
        Put(ref p, new Vector4(Vector3.Cross(u, v) + Vector3.One, Vector3.Dot(u, v)));
        Put(ref p, new Vector4(Vector3.Reflect(u, v) + Vector3.One, Vector3.DistanceSquared(u, v)));
        Put(ref p, new Vector4(Vector3.Normalize(u), u.Length())); Put(ref p, new Vector4(Vector3.Lerp(u, v, 0.25f), 0));
        float[] stored = new float[5];
        u.CopyTo(stored, p.I & 1);
        p.Put(stored[1] + new Vector2(stored.AsSpan(2)).Y);
        Complex z = new(p.X, p.Y), w = new Complex(p.G, 3) - Complex.ImaginaryOne;
        var d = new Digest();
        foreach (Complex each in (ReadOnlySpan<Complex>)[z * w + 1, 2 - z / w, z * p.Y, -z / p.X, 3 / z, Complex.Conjugate(z)])
        {
            d.Add(each.Real); d.Add(each.Imaginary);
            p.Put(d.Value);
        }
        p.Near(z.Magnitude); p.Put(z == w);
        p.Put(Vector2.Distance(new Vector2(u.X, u.Y), Vector2.UnitY)); p.Put(new Vector4(u, 2).LengthSquared());
    }
}
