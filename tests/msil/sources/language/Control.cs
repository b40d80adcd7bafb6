// Branches, loops and calls.

enum Colour : byte { Red = 1, Green = 2, Blue = 200 }

[Flags]
enum Access : long { None = 0, Read = 1, Write = 2, Far = 1L << 40 }

struct Branches : ICase
{
    static bool Bump(ref int count) => ++count > 0;

    static int Sparse(long k)
    {
        int result = 0;
        switch (k)
        {
            case 0: case 1: result = 5; break;
            case 2: result = 7; goto case 456;
            case 3: goto default;
            case 456: result += 11; break;
            case long.MinValue: return -5;
            case > 100 and < 300 when k % 2 == 0: result = 13; break;
            default: result = 17; break;
        }
        return result;
    }

    static int Assigns(int a, float b)
    {
        if (a < 0) a = ~a;
        b *= 2;
        while (a > 100) a >>= 3;
        return a + (b > 1 ? 1 : 0);
    }

    static int Defaults(int a, int b = 4, int c = 9) => a * 100 + b * 10 + c;

    static int Throws(int k) => (k & 1) switch { 0 => 3, 1 => 4, _ => throw new InvalidOperationException($"{k}") };

    public static void Run(ref Probe p)
    {
        int i = p.I, j = p.J, count = 0;
        p.Put(i > 0 && Bump(ref count) || j > 0 && !Bump(ref count)); p.Put(count);
        p.Put(Sparse(p.A)); p.Put(Assigns(i, p.F)); p.Put(Defaults(i & 7, c: j & 7)); p.Put(Throws(i));
        p.Put(i + (j > 0 ? (i > 5 ? 1 : 2) : j < -5 ? 3 : i) * (p.X > 0 ? 2 : 3));
        p.Put(i++ + ++i * (j = i--) - j);
        var colour = (Colour)i;
        p.Put(colour switch { Colour.Red => 10, Colour.Green or Colour.Blue => 20, _ => (int)(colour + 100) });
        var access = (Access)p.B | Access.Far;
        p.Put(access.HasFlag(Access.Write)); p.Put((long)(access & ~Access.Read)); p.Put(colour.Equals(Colour.Red));
        p.Put((i & 3, j > 0) switch { (0, _) => 1, (1, true) => 2, (var k, false) => k + 10, _ => 4 });
        p.Put(j is >= 3 and <= 9 or < -30 and not int.MinValue);
        int? maybe = i > 4 ? i : null;
        p.Put(maybe ?? -1); p.Put((maybe + j).GetValueOrDefault(3)); p.Put(maybe is > 8); p.Put(maybe == j);
    }
}

struct Loops : ICase
{
    static int FirstFactor(int n)
    {
        for (int k = 2; k < 20; k++)
            for (int m = 1; m < 20; m++)
                if (k * m == n) return k * 100 + m;
        return -1;
    }

    // Either label can be the way into the loop.
    static int Irreducible(int n, bool skip)
    {
        int total = 0, steps = n & 7;
        if (skip) goto second;
    first:
        total = total * 3 + steps;
        if (--steps < 0) return total;
    second:
        total ^= 21;
        if (steps-- > 0) goto first;
        return -total;
    }

    public static void Run(ref Probe p)
    {
        int n = p.I & 15, m = p.J & 7, sum = 0;
        for (int k = 0; k < n; k++)
        {
            if (k == m) continue;
            if (k > m + 6) break;
            sum += k * k;
        }
        p.Put(sum);
        int a = 1, b = 2;
        do { (a, b) = (b, a + b); } while (--n > 0);
        p.Put(a); p.Put(b); p.Put(n);
        p.Put(FirstFactor(p.I)); p.Put(Irreducible(p.I, p.J > 0)); p.Put(Irreducible(p.J, true));
        long last = -1;
        for (int x = 0; x < m; x++)
            for (int y = x; y < 5; y++)
                for (int z = 0; ; z += 2)
                {
                    last = last * 3 + x + z;
                    if (z > y) break;
                    if (last % 17 == 3) goto done;
                }
    done:
        p.Put(last);
        uint collatz = (uint)(p.A & 1023) + 1, steps = 0;
        while (true)
        {
            switch (collatz % 2)
            {
                case 0: collatz /= 2; steps++; continue;
                case 1 when collatz == 1: break;
                default: collatz = 3 * collatz + 1; steps++; continue;
            }
            break;
        }
        p.Put(steps);
        byte wraps = 250;
        bool flag = false;
        for (; wraps != m; wraps++) flag = !flag;
        p.Put(flag);
        int near = int.MaxValue - m, turns = 0;
        for (; near > 0 && near <= int.MaxValue; near++) turns++;
        p.Put(turns);
    }
}
