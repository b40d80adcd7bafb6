// Variables that need an address, `using`, comparisons, searches and geometry.
using System.Buffers.Binary;
using System.Collections.Generic;

unsafe struct Addresses : ICase
{
    [StructLayout(LayoutKind.Explicit)]
    struct Union
    {
        [FieldOffset(0)] public int Bits;
        [FieldOffset(0)] public float Real;
        [FieldOffset(0)] public bool Flag;
    }

    [StructLayout(LayoutKind.Sequential, Size = 12)]
    struct Block { public int First; }

    [InlineArray(3)]
    struct Three { int item; }

    ref struct Stack(Span<int> total)
    {
        public Three Items;
        public int Count;
        readonly Span<int> total = total;
        public void Push(int value) { Items[Count++] = value; total[0] += value; }
    }

    struct Logs(int[] log, int digit) : IDisposable { public readonly void Dispose() => log[0] = log[0] * 10 + digit; }

    static int Total(params ReadOnlySpan<int> values)
    {
        int total = 0;
        foreach (int value in values) total += value;
        return total;
    }

    static int Leaves(int[] log, int way)
    {
        using var outer = new Logs(log, 1);
        for (int k = 0; k < 2; k++)
        {
            using Logs first = new(log, 2), second = new(log, 3);
            if (way == k) return log[0];
            if (way == 2) break;
        }
        return -1;
    }

    public static void Run(ref Probe p)
    {
        int i = p.I & 3, j = p.J & 1;
        Union union = new() { Bits = p.I ^ 0x7F800100 }, copy = union;
        var blocks = new Block[2];
        MemoryMarshal.Cast<Block, int>(blocks.AsSpan())[2] = p.J;
        blocks[1] = blocks[0];
        p.Put(copy.Bits); p.Put(MemoryMarshal.Cast<Block, int>(blocks.AsSpan())[5]);
        Union[] unions = [copy];
        Span<byte> raw = MemoryMarshal.AsBytes(unions.AsSpan());
        p.Put(raw[0]); raw[0] = 0x5A; p.Put(unions[0].Bits);
        unions[0].Flag = j > 0; p.Put(unions[0].Bits); p.Put(unions[0].Flag);
        Vector2 pair = new(1, 2);
        p.Put((float*)&pair == &pair.X); p.Put((float*)&pair == &pair.Y);
        Vector4 vector = new(1, 2, 3, p.J);
        long whole = p.A;
        Unsafe.Add(ref vector.X, j) = 9; ((byte*)&whole)[i] ^= 1;
        p.Put(((float*)&vector)[i]); p.Put(Unsafe.As<long, int>(ref whole)); p.Put(Total(p.I));
        int[] log = [0];
        var stack = new Stack(log);
        stack.Push(p.I);
        Stack before = stack;
        if (j > 0) stack.Push(p.J);
        p.Put(Total(stack.Items) - Total(before.Items) + stack.Count + log[0]);
        Three captured = default;
        void Set(int k) => captured[k] = log[0];
        Set(j); p.Put(captured[1]);
        log[0] = 0;
        p.Put(Leaves(log, i)); p.Put(log[0]);
        byte[] bytes = new byte[12];
        BinaryPrimitives.WriteInt32BigEndian(bytes.AsSpan(i), p.J);
        Buffer.BlockCopy(log, 0, bytes, 7, 3);
        p.Put(Unsafe.ReadUnaligned<long>(ref bytes[1 + j]));
    }
}

struct Searches : ICase
{
    struct ByParity(int value) : IEquatable<ByParity>, IComparable<ByParity>
    {
        public readonly int Value = value;
        readonly bool IEquatable<ByParity>.Equals(ByParity other) => (Value & 1) == (other.Value & 1);
        public readonly int CompareTo(ByParity other) => (Value & 1) - (other.Value & 1);
    }

    // Without the interface, no comparer calls this method.
    struct Unheard(int value) { public int Value = value; public readonly bool Equals(Unheard other) => true; }

    struct BySign(int value)
    {
        public int Value = value;
        public override readonly bool Equals(object other) => other is BySign that && that.Value < 0 == Value < 0;
        public override readonly int GetHashCode() => 0;
    }

    enum Level : sbyte { Low = -1, High = 1 }

    public static void Run(ref Probe p)
    {
        int i = p.I, j = p.J;
        int? some = i > 0 ? i : null, other = j > 0 ? j : null;
        var d = new Digest();
        d.Add(new Pair<ByParity>(new(i), 0) == new Pair<ByParity>(new(j), 0));
        d.Add(new Pair<Unheard>(new(i), 0) == new Pair<Unheard>(new(j), 0));
        d.Add(new Pair<BySign>(new(i), 0) == new Pair<BySign>(new(j), 0));
        d.Add(new Point(i, 1).Equals(new Point(j, 1))); d.Add(some.Equals(other));
        p.Put(d.Value);
        p.Put((i & 1, some, p.F).CompareTo((j & 1, other, p.G))); p.Put(Comparer<Level>.Default.Compare((Level)i, (Level)j));
        int[] sorted = [-3, 1, 3, 3, 9, 64], keys = [i | 1, 6, -4], items = sorted[..3];
        Array.Sort(keys, items);
        p.Put(items[0] * 10 + items[1]);
        Array.Sort<int, int>(items, null);
        p.Put(items[0]); p.Put(Array.BinarySearch(sorted, j));
        keys.AsSpan().Sort((a, b) => b.CompareTo(a));
        d.Add(keys[0]); d.Add(sorted.AsSpan().LastIndexOf(i)); d.Add(sorted.AsSpan().Count(j)); d.Add(sorted.AsSpan().EndsWith([j, 64]));
        d.Add(Array.Exists(sorted, n => n == j)); d.Add(new[] { Level.Low, Level.High }.Contains((Level)i));
        p.Put(d.Value);
        p.Put(sorted.MinBy(n => n ^ j)); p.Put(sorted.Select(n => new ByParity(n * i)).Max().Value);
        p.Put(sorted.Reverse().SkipWhile(n => n > j).Index().Sum(each => each.Index * each.Item));
        p.Put(sorted.ElementAt(i & 3) + sorted.FirstOrDefault(n => n > j, 77)); p.Put(char.IsAsciiLetter((char)i));
        int filled = 0;
        foreach (int key in keys.Reverse()) items[filled++] = key;
        keys[0] = 0;
        p.Put(items[2]);
    }
}

struct Geometry : ICase
{
    static T Horner<T>(T z) where T : INumberBase<T> => (z * z + T.Abs(-T.One)) * T.CreateChecked(3);

    // A weighted sum. The offset keeps its relative error small where the terms cancel.
    static float Mix(Vector4 v) => 64 + Vector4.Dot(v, new Vector4(1, 2, 3, 5));
    static float Mix(Matrix4x4 m) => Mix(Vector4.Transform(new Vector4(1, -2, 0.5f, 1), m));

    public static void Run(ref Probe p)
    {
        // Small whole numbers, whose sums and products are exact.
        float a = p.I % 5, b = p.J % 4, angle = a * 0.75f + b;
        Matrix4x4 m = new(a, b, 2, 1, 5, 7, 1, 3, -2, 4, b, 8, 1, 6, a, 2);
        m[p.I & 3, p.J & 3] += 1;
        Matrix4x4 moves = Matrix4x4.CreateScale(2, a, 1) * Matrix4x4.CreateTranslation(b, 1, 3);
        p.Put(Mix(Matrix4x4.Transpose(m) * moves - Matrix4x4.Identity)); p.Put(m.GetDeterminant() + 0.5f);
        p.Put(Mix(new Vector4(Vector3.Transform(m.Translation, moves) + Vector3.TransformNormal(Vector3.One, m), 0)));
        p.Near(Matrix4x4.Invert(moves, out Matrix4x4 inverse) ? Mix(inverse) : inverse.M23);
        Matrix3x2 flat = new Matrix3x2(a, 1, 2, b, 3, 4) * Matrix3x2.CreateTranslation(b, a);
        p.Near(Matrix3x2.Invert(flat, out Matrix3x2 back) ? 256 + Vector2.Transform(new(1, 2), back).Y : 0);
        Quaternion q = new(a, b, 2, 1), turn = Quaternion.CreateFromAxisAngle(Vector3.UnitY, angle);
        p.Put(Mix((q * new Quaternion(1, 2, a, 3) + Quaternion.Conjugate(q)).AsVector4()));
        p.Put(Mix(new Vector4(Vector3.Transform(new Vector3(1, b, 2), q), 0)));
        p.Near(Mix(Matrix4x4.CreateFromQuaternion(turn) * Matrix4x4.CreateRotationX(angle)));
        p.Near(Mix(Quaternion.Slerp(turn, Quaternion.Normalize(q), 0.25f).AsVector4()));
        p.Near(Mix(Matrix4x4.CreateLookAt(new(a, b, 3), Vector3.Zero, Vector3.UnitY)));
        p.Put(Vector2.LessThanAll(new(a, b), Vector2.One));
        Complex z = Horner(new Complex(a, b)), root = Complex.Sqrt(z);
        p.Put(z.Real); p.Near(root.Real); p.Near(root.Imaginary + 64);
    }
}
