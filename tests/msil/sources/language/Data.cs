// Structs, references, arrays, spans, pointers and static tables.

struct Point(int x, int y)
{
    public int X = x, Y = y;
    public readonly int Sum => X + Y;
    public int this[int axis] { readonly get => axis == 0 ? X : Y; set { if (axis == 0) X = value; else Y = value; } }
    public void Move(int by) { X += by; Y -= by; }
    public void Reset() => this = new Point(1, 1);
    public readonly void Deconstruct(out int x, out int y) => (x, y) = (X, Y);
    public static Point operator +(Point a, Point b) => new(a.X + b.X, a.Y + b.Y);
    public static implicit operator long(Point a) => (long)a.X << 32 | (uint)a.Y;
}

struct Box
{
    public Point Low, High;
    public bool On;
    public short Depth { get; set; }
    public Box() { Depth = 9; }
}

record struct Pair<T>(T First, float Second);

struct Structs : ICase
{
    [StructLayout(LayoutKind.Explicit)]
    struct Union
    {
        [FieldOffset(0)] public float Real;
        [FieldOffset(0)] public uint Bits;
        [FieldOffset(2)] public short Top;
    }

    static Point Moved(Point point) { point.Move(5); return point; }
    static int CopiedFirst(in Point point) { point.Move(1); return point.X; }
    static (int Low, long High, bool Same) Order(int a, int b) => a < b ? (a, b, false) : (b, a, a == b);

    public static void Run(ref Probe p)
    {
        Point a = new(p.I, p.J), b = a;
        b.Move(3);
        p.Put(a); p.Put(b); p.Put(Moved(a) + a); p.Put(CopiedFirst(a)); p.Put(a.Sum);
        a[p.J & 1] = 77; p.Put(a[p.I & 1]);
        var box = new Box { Low = a, On = p.X > 0 };
        for (int k = 0; k < (p.I & 3); k++) { box.High.Move(k); box.Depth *= 100; if (box.On) box.Low.Reset(); }
        p.Put(box.Low); p.Put(box.High); p.Put(box.Depth); p.Put(default(Box).Depth);
        var (x, y) = box.On ? box.Low : b;
        p.Put(x - y); p.Put(box is { On: true, Low.X: > 0 });
        var order = Order(p.I, p.J);
        order.High++;
        p.Put(order.Low + order.High); p.Put(order == (1, 2, true)); p.Put(order.Equals((0, 1L, true)));
        var wide = (1, 2, 3, 4, 5, 6, 7, p.I, Last: p.X);
        p.Put(wide.Item8); p.Put(wide.Last);
        Pair<int> pair = new(p.I, p.F), other = pair with { Second = p.G };
        p.Put(pair == other); p.Put(other.Second); p.Put(new Pair<Point>(a, 0) != new Pair<Point>(b, 0));
        var union = new Union { Real = float.IsNaN(p.F) ? 1 : p.F };
        p.Put(union.Bits); union.Top ^= 0x10; p.Put(union.Bits);
        p.Put(Unsafe.SizeOf<Box>()); p.Put(Unsafe.BitCast<Point, long>(a));
    }
}

struct References : ICase
{
    ref struct Cursor(ref int place)
    {
        public ref int Place = ref place;
    }

    static void Swap<T>(ref T a, ref T b) => (a, b) = (b, a);
    static ref int Larger(ref int a, ref int b) => ref a > b ? ref a : ref b;
    static bool TryHalve(int n, out int half) { half = n / 2; return n % 2 == 0; }
    static int Aliased(ref int a, ref int b) { a = 1; b = 2; return a; }

    public static void Run(ref Probe p)
    {
        int a = p.I, b = p.J;
        int[] array = [5, 6, 7];
        Swap(ref a, ref b); Swap(ref a, ref array[b & 1]);
        Larger(ref a, ref b) -= 100;
        Larger(ref a, ref array[2]) *= 3;
        p.Put(a); p.Put(b); p.Put(array[0] + 2 * array[1] + 3 * array[2]);
        p.Put(TryHalve(b, out int half) ? half : -half); p.Put(Aliased(ref half, ref half));
        var point = new Point(1, 2);
        ref int walker = ref point.X;
        for (int k = 0; k < (p.I & 7); k++)
        {
            walker += k + 1;
            walker = ref k % 3 == 0 ? ref point.Y : ref k % 3 == 1 ? ref array[k / 3] : ref a;
        }
        p.Put(point); p.Put(a); p.Put(array[0] - array[1]); p.Put(walker); p.Put(Unsafe.AreSame(ref walker, ref a));
        // The reference is on the stack while the branch is taken.
        array[b & 1] += a > 0 ? 10 : 20; point.X += b > 0 && a > 0 ? 1 : 2;
        p.Put(array[0] * 1000 + array[1] + point.X);
        Point one = new(1, 2), two = new(3, 4);
        (p.X > 0 ? ref one : ref two).Move(p.I);
        p.Put(one); p.Put(two);
        var cursor = new Cursor(ref one.X);
        if (p.Y > 0) cursor.Place = ref two.Y;
        cursor.Place = 55;
        p.Put(one + two);
        int counter = p.I;
        p.Put(System.Threading.Interlocked.Increment(ref counter));
        p.Put(System.Threading.Interlocked.CompareExchange(ref counter, 9, 8)); p.Put(counter);
    }
}

struct Arrays : ICase
{
    static int[] Squares(int from)
    {
        var made = new int[4];
        for (int k = 0; k < made.Length; k++) made[k] = (from + k) * (from + k);
        return made;
    }

    static long Total(params int[] values)
    {
        long total = 0;
        if (values != null) foreach (int value in values) total = total * 3 + value;
        return total;
    }

    public static void Run(ref Probe p)
    {
        int size = 2, i = p.I & 3;
        size *= 3;
        var bytes = new byte[size];
        var signed = new sbyte[] { -1, -2, 3, 4 };
        var flags = new bool[4];
        bytes[i] = (byte)p.J; bytes[^1] += 250; bytes[5L] += 10; flags[(uint)i] = p.J > 0; signed[(long)i] -= 127;
        p.Put(bytes[1] + bytes[5] + bytes.Length); p.Put(signed[p.J & 3]); p.Put(flags[1] | flags[3]);
        int[] first = Squares(p.I), second = Squares(p.J);
        p.Put(Total(first) - Total(second)); p.Put(Total(p.I, 2, p.J)); p.Put(Total()); p.Put(Total(i > 1 ? first : null));
        for (int k = 0; k < i; k++) { second[k] += first[k + 1]; (first, second) = (second, first); }
        p.Put(Total(first)); p.Put(first == second);
        long fresh = 0;
        for (int k = 0; k <= i; k++) { var zeroed = new long[40]; zeroed[k] += k + 1; fresh = fresh * 7 + zeroed[0] + zeroed[k]; }
        p.Put(fresh);
        var grid = new double[,] { { 1, 2, 3 }, { 4, 5, 6 } };
        grid[i & 1, i % 3] *= p.X;
        double weighted = 0;
        foreach (double value in grid) weighted = weighted * 2 + value;
        p.Put(weighted); p.Put(grid.GetLength(i & 1) * 100 + grid.Length * 10 + grid.Rank);
        var cube = new Point[2, 3, 2];
        cube[i & 1, i % 3, i / 2].Move(p.J);
        p.Put(cube[1, 0, 1]); p.Put(cube[0, 2, 1].Y);
        Array.Copy(first, 0, first, 1, 3); Array.Reverse(first); Array.Fill(second, 8, 1, 2);
        p.Put(Total(first) + Total(second)); p.Put(Array.IndexOf(second, 8)); p.Put(first is [_, > 0, ..]);
    }
}

struct Spans : ICase
{
    [InlineArray(4)]
    struct Four { float item; }

    struct Stack { public Four Items; public int Count; }

    static long Total(params ReadOnlySpan<int> values)
    {
        long total = values.Length;
        foreach (int value in values) total = total * 5 + value;
        return total;
    }

    public static void Run(ref Probe p)
    {
        int i = p.I & 3, j = p.J & 3;
        Span<int> span = stackalloc int[8];
        for (int k = 0; k < span.Length; k++) span[k] += p.I + k;
        p.Put(Total(span[i..^j])); p.Put(Total(span.Slice(i, j))); p.Put(Total(p.I, p.J, 3)); p.Put(Total(4, 5, 6)); p.Put(Total());
        span.Slice(i, 4).CopyTo(span[j..]);
        foreach (ref int value in span[..j]) value = -value;
        p.Put(Total(span)); p.Put(span[^(i + 1)]); p.Put(span.Contains(-p.I));
        span[1..].Sort();
        p.Put(Total(span));
        Span<short> listed = stackalloc short[] { 1, -2, 3, (short)p.J };
        Span<byte> same = stackalloc byte[] { 9, 9, 9, 9 };
        Span<long> gathered = [p.A, p.B, 3, 4];
        p.Put(listed[i] + same[j] + gathered[j]);
        int[] array = [1, 2, 3, 4, 5];
        Span<int> either = p.X > 0 ? array.AsSpan(i..) : p.Y > 0 ? span : default;
        either.Fill(j);
        while (either.Length > 2) { either[0]++; either = either[2..]; }
        p.Put(Total(array) + Total(span) + either.Length);
        p.Put(MemoryMarshal.AsBytes(gathered)[i * 3]); p.Put(MemoryMarshal.Cast<int, Point>(span)[j]);
        p.Put(BitConverter.ToInt32(MemoryMarshal.AsBytes(gathered)[i..]));
        var stack = new Stack();
        for (int k = 0; k <= i; k++) stack.Items[stack.Count++] = p.F + k;
        Stack copy = stack;
        stack.Items[0] = 0;
        float sum = 0;
        foreach (float item in copy.Items) sum += item;
        p.Put(sum);
        ReadOnlySpan<byte> text = "kernel"u8;
        p.Put(text[i + j / 2]);
    }
}

unsafe struct Pointers : ICase
{
    struct Buffer { public byte Tag; public fixed int Values[4]; }

    static int Twice(int x) => 2 * x;
    static void Set(int* place) { if (place != null) *place = 42; }

    public static void Run(ref Probe p)
    {
        int i = p.I & 3;
        int* numbers = stackalloc int[6];
        for (int* at = numbers; at < numbers + 6; at++) *at = p.J + (int)(at - numbers);
        Set(i > 1 ? numbers + i : null);
        p.Put(numbers[i] - *(numbers + 5 - i)); p.Put(((byte*)numbers)[i * 5]); p.Put(((long*)numbers)[i % 3]);
        float real = float.IsNaN(p.F) ? 1 : p.F;
        int bits = *(int*)&real;
        Set(&bits); p.Put(bits + *(uint*)&real);
        var points = new Point[4];
        fixed (Point* start = points) { (start + i)->Y = p.J; start[3 - i].X = sizeof(Buffer); }
        p.Put(points[1]); p.Put(points[2]);
        var buffer = new Buffer { Tag = 3 };
        buffer.Values[i] = p.J; buffer.Values[0] += buffer.Tag;
        p.Put(buffer.Values[p.J & 3]);
        delegate*<int, int> function = &Twice;
        p.Put(function(p.I)); p.Put(Unsafe.Add(ref points[0].X, 2 * i + 1));
    }
}

struct Tables : ICase
{
    static class Known
    {
        public static readonly System.Text.StringBuilder ForTheHost = new(Environment.MachineName);
        public static readonly int Seven = 3 + int.Max(2, 4);
        public static readonly short[] Primes = [2, 3, 5, 7, -11, 13, 17, 19];
        public static readonly Func<int, int> Triple = x => 3 * x;
        public static readonly Guid AlsoForTheHost = Guid.NewGuid();
        public static readonly float[,] Weights = { { 1, 2, 1 }, { 2, 4, float.NaN } };
        public static readonly Point Origin = new(Seven, -Primes[2]);
        public static readonly Box[] Boxes = [new() { Low = Origin, On = true }, default];
        public static readonly bool[] Flags = [true, false, false, true];
        public static readonly int[] Odd = Enumerable.Range(0, 8).Where(k => k % 2 == 1).Select(k => k * k).ToArray();
        public static double Scale { get; } = Math.Sqrt(2);
        public static ReadOnlySpan<int> Steps => [1, 10, 100, 1000];
        public static ReadOnlySpan<byte> Nibbles => [0, 1, 1, 2];
    }

    static class Computed
    {
        public static readonly uint[] Crc = new uint[64];
        public static readonly float[] Bell = new float[4];

        static int Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);

        static Computed()
        {
            for (uint n = 0; n < Crc.Length; n++)
            {
                uint c = n;
                for (int k = 0; k < 8; k++) c = (c & 1) != 0 ? 0xEDB88320 ^ c >> 1 : c >> 1;
                Crc[n] = c;
            }
            for (int k = 0; k < 4; k++) Bell[k] = MathF.Exp(-k * k / (float)Known.Seven) * Fibonacci(k + 3);
        }
    }

    public static void Run(ref Probe p)
    {
        int i = p.I & 3;
        p.Put(Known.Seven + Known.Primes[p.I & 7] + Known.Primes.Length); p.Put(Known.Triple(p.I));
        p.Put(Known.Weights[i & 1, i % 3]); p.Put(Known.Origin.Sum); p.Put(Known.Scale * p.X);
        p.Put(Known.Boxes[i & 1].Low); p.Put(Known.Boxes[i / 2].Depth); p.Put(Known.Flags[i]); p.Put(Known.Odd[i]);
        p.Put(Known.Steps[i] + Known.Nibbles[i] + Known.Steps[2]);
        p.Put(Computed.Crc[p.J & 63]); p.Near(Computed.Bell[i]);
        Known.Origin.Move(1); p.Put(Known.Origin);
        short[] own = [1, 2, 3, 4];
        p.Put((p.J > 0 ? own : Known.Primes)[i]);
    }
}
