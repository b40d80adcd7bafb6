// Operators and conversions on the primitive types.

struct Integers : ICase
{
    public static void Run(ref Probe p)
    {
        int i = p.I, j = p.J;
        long a = p.A, b = p.B;
        uint u = (uint)i, v = (uint)j;
        ulong w = (ulong)a, z = (ulong)b;
        p.Put(i + j); p.Put(i - j); p.Put(i * j); p.Put(-i); p.Put(~i); p.Put(i & j | i ^ 5);
        p.Put(a + b); p.Put(a - b); p.Put(a * b); p.Put(-a); p.Put(~a);
        p.Put(u + v); p.Put(u - v); p.Put(u * v); p.Put(-u); p.Put(u + i); p.Put(w * z + 1);
        p.Put(i << j); p.Put(i >> j); p.Put(i >>> j); p.Put(u >> j); p.Put(u << 33);
        p.Put(a << j); p.Put(a >> j); p.Put(a >>> j); p.Put(w >> j); p.Put(a << (j & 31));
        int d = j is 0 or -1 ? 4 : j;
        long e = b is 0 or -1 ? -4 : b;
        p.Put(i / d); p.Put(i % d); p.Put(a / e); p.Put(a % e); p.Put(i / 8); p.Put(i % -8);
        p.Put(u / (uint)d); p.Put(u % (uint)d); p.Put(w / (ulong)e); p.Put(w % (ulong)e); p.Put(u / 0xFFFFFFF0);
        var order = new Digest();
        order.Add(i < j); order.Add(i <= j); order.Add(i > j); order.Add(i >= j); order.Add(i == j); order.Add(i != 0);
        order.Add(u < v); order.Add(u <= v); order.Add(u > v); order.Add(u >= v); order.Add(u > 0); order.Add(u < i);
        order.Add(a < b); order.Add(a >= b); order.Add(w < z); order.Add(w >= z); order.Add(w != 0); order.Add(a == i);
        p.Put(order.Value);
        bool s = i > 0, t = j > 0;
        p.Put(s & t); p.Put(s | !t); p.Put(s ^ t); p.Put(s == t); p.Put(s != true); p.Put((s ? 1 : 0) + (t ? 1 : 0));
        byte small = (byte)i; small += 200; small <<= 1; p.Put(small);
        sbyte tiny = (sbyte)i; tiny--; tiny >>= 1; p.Put(tiny);
        short half = (short)i; half *= 300; p.Put(half); p.Put((ushort)half >> 3);
        char letter = (char)i; letter++; p.Put(letter);
        nint n = (nint)a; nuint m = (nuint)z;
        p.Put(n * j + 1); p.Put(m >> 3); p.Put(n < i); p.Put((nint)u); p.Put((nuint)i); p.Put(nint.Zero - n);
        // An increment is known not to wrap only under a test that says so.
        if (i <= j) p.Put(i + 1 > i); else p.Put(j + 1);
        p.Put(u < v ? i + 1 > i : false);
    }
}

struct Conversions : ICase
{
    static void From(ref Probe p, double x)
    {
        p.Put((sbyte)x); p.Put((byte)x); p.Put((short)x); p.Put((ushort)x); p.Put((char)x);
        p.Put((int)x); p.Put((uint)x); p.Put((long)x); p.Put((ulong)x); p.Put((float)x); p.Put((nint)x);
    }

    public static void Run(ref Probe p)
    {
        int i = p.I; uint u = (uint)i; long a = p.A; ulong w = (ulong)a; float f = p.F;
        p.Put((sbyte)i); p.Put((byte)i); p.Put((short)a); p.Put((ushort)a); p.Put((uint)a);
        p.Put((ulong)i); p.Put((long)u); p.Put((ulong)(sbyte)i); p.Put((uint)(short)i); p.Put((long)(ushort)(sbyte)i);
        p.Put((float)i); p.Put((float)u); p.Put((float)a); p.Put((float)w); p.Put((float)(byte)i);
        p.Put((double)u); p.Put((double)a); p.Put((double)w);
        p.Put((sbyte)f); p.Put((byte)f); p.Put((short)f); p.Put((ushort)f);
        p.Put((int)f); p.Put((uint)f); p.Put((long)f); p.Put((ulong)f);
        From(ref p, p.X);
        Half h = (Half)f, k = (Half)p.Y;
        p.Put((float)h); p.Put((double)k); p.Put((float)(Half)i); p.Put((float)(Half)a); p.Put((int)h); p.Put((byte)h);
        p.Put((float)(h + k)); p.Put((float)(h * k - Half.One)); p.Put((float)(h / k)); p.Put((float)-h); p.Put(h < k);
        p.Put(checked((byte)(i & 127))); p.Put(checked((long)(w >> 1))); p.Put(checked((uint)(a & 0xFFFFFFFF)));
        p.Put(checked((i & 1023) * 5 - 7)); p.Put(checked((u >> 1) + 3u)); p.Put(checked((ulong)u));
        p.Put(Convert.ToInt32(Math.Abs(p.X) < 1e9 ? p.X : 0.5)); p.Put(Convert.ToInt32(i > 3)); p.Put(Convert.ToBoolean(a));
    }
}

struct Floats : ICase
{
    public static void Run(ref Probe p)
    {
        float f = p.F, g = p.G;
        double x = p.X, y = p.Y;
        p.Put(f + g); p.Put(f - g); p.Put(f * g + f); p.Put(f / g); p.Put(-f); p.Put(f % g);
        p.Put(x + y); p.Put(x * y - x); p.Put(x / y); p.Put(-x); p.Put(x % y); p.Put(f * y + p.I);
        p.Put((f + 1f) - f); p.Put(0f - f); p.Put(f * 0f); p.Put(f + 0f);
        var values = new Digest();
        values.Add(f < g); values.Add(f <= g); values.Add(f > g); values.Add(f >= g); values.Add(f == g); values.Add(f != g);
        values.Add(!(x < y)); values.Add(!(x >= y)); values.Add(x != 0); values.Add(x > 0); values.Add(!(x <= 0));
        p.Put(values.Value);
        int taken = 0;
        if (f < g) taken += 1;
        if (f <= g) taken += 2;
        if (!(f > g)) taken += 4;
        if (!(x >= y)) taken += 8;
        if (x != y) taken += 16;
        if (x == 0 || f > 1 && !(g < 0)) taken += 32;
        p.Put(taken);
        p.Put(x switch { < 0 => -1, 0 => 0, > 0 and < 2 => 1, double.NaN => 9, _ => 2 });
        f++; g /= 3; p.Put(f + g);
    }
}

// Faults that users of other compilers have reported, from inputs and from literals.
struct KnownFaults : ICase
{
    interface IApply { static abstract int Apply(int x); }
    struct Doubles : IApply { public static int Apply(int x) => 2 * x; }
    struct Negates : IApply { static int IApply.Apply(int x) => -x; }

    static int Use<T>(int x) where T : IApply => T.Apply(x);

    static int Dense(int k)
    {
        switch (k)
        {
            case 5: return 50;
            case 6: return 60;
            case 7: return 70;
            case 8: return 80;
            default: return -1;
        }
    }

    static void With(ref Probe p, uint u, bool c, byte first, byte second, float x, int n, double real)
    {
        byte r = c ? first : second;
        p.Put((byte)u); p.Put(r);
        p.Put(!(x < 1f) ? 5 : 6); p.Put(x >= 1f ? 5 : 6);
        p.Put((int)x); p.Put((byte)x);
        p.Put(n / 4); p.Put(n % 4); p.Put(Math.Max(x, 3)); p.Put(Math.Round(real));
        p.Put(Dense(n)); p.Put(Use<Doubles>(n)); p.Put(Use<Negates>(n));
    }

    public static void Run(ref Probe p)
    {
        With(ref p, (uint)p.I, p.J > 0, (byte)p.I, (byte)p.J, p.F, p.I, p.X);
        With(ref p, 456, true, 250, 1, float.NaN, -11, 2.5);
        With(ref p, 456, false, 1, 250, 1e20f, -3, 2.5);
        With(ref p, 0, true, 250, 1, 300f, 7, 3.5);
        p.Put(Dense(9));
    }
}
