// Lambdas, local functions, LINQ and generics.

struct Lambdas : ICase
{
    delegate void Changer(ref int value);

    struct Counter(int from) { public int Next() => from++; }

    static int Twice(Func<int, int> f, int x) => f(f(x));
    static int Increment(int x) => x + 1;
    static Func<int, int> Adder(int by) => x => x + by;
    static Func<int, int> Compose(Func<int, int> f, Func<int, int> g) => x => f(g(x));
    static void Times(int n, Action<int> body) { for (int k = 0; k < n; k++) body(k); }

    public static void Run(ref Probe p)
    {
        int i = p.I, j = p.J, calls = 0;
        p.Put(Twice(x => x * 3, i)); p.Put(Twice(x => { calls++; return x * j; }, i)); p.Put(Twice(Increment, calls));
        p.Put(Twice(x => Twice(y => y + x, j), i));
        p.Put(Compose(Adder(i), Compose(Adder(j), Math.Abs))(j & 255));
        long total = 0;
        Times(i & 3, a => Times(j & 3, b => total = total * 7 + a - b));
        p.Put(total);
        for (int k = 0; k < (i & 3); k++)
        {
            int own = k * 2;
            Action add = () => total += own++ + k;
            add(); add();
            total += Twice(x => x + calls, own);
        }
        p.Put(total);
        Func<int, int> chosen = i > 5 ? Increment : j > 0 ? x => -x : Adder(i);
        p.Put(chosen(j));
        Action maybe = null;
        if (j > 3) maybe = () => calls = 50;
        maybe?.Invoke();
        Changer halve = (ref int value) => value /= 2;
        halve(ref calls);
        p.Put(calls);
        Func<int> next = new Counter(i).Next;
        p.Put(next() + 100 * next());
        p.Put(Local(i, j)); p.Put(new { Sum = i + j, Real = p.X }.Sum);
    }

    static int Local(int a, int b)
    {
        int seen = 0;
        int Next() => seen += a;
        static int Square(int x) => x * x;
        void Skip(int n) { while (n-- > 0) Next(); }
        Skip(b & 3);
        return Square(Next()) + seen;
    }
}

struct Queries : ICase
{
    public static void Run(ref Probe p)
    {
        int i = p.I & 255, j = p.J % 100;
        int[] numbers = [i, j, 3, -8, 40];
        float[] reals = [p.F, 0.1f, p.G, 1e8f, -1e8f];
        Point[] points = [new(i, 1), new(2, j)];
        p.Put(numbers.Sum()); p.Put(numbers.Where(n => n > j).Select(n => (long)n * i).Sum()); p.Put(points.Sum(q => q.Y));
        p.Put(numbers.Min()); p.Put(numbers.Max(n => -n)); p.Put(numbers.Select(n => (byte)n).Max()); p.Put(numbers.Average());
        p.Put(reals.Sum()); p.Put(reals.Min()); p.Put(reals.Max()); p.Put(reals.Average()); p.Put(reals.Take(1).Max());
        p.Put(numbers.Count(n => n % 2 == 0)); p.Put(numbers.Where((n, k) => n > k).Count()); p.Put(numbers.Contains(7));
        int tested = 0;
        p.Put(numbers.Any(n => ++tested > 0 && n < 0)); p.Put(numbers.All(n => ++tested > 0 && n >= 0)); p.Put(tested);
        p.Put(numbers.Where(n => n > 100).Any()); p.Put(numbers.FirstOrDefault(n => n > 50)); p.Put(points.Last(q => q.X > 1));
        p.Put(Enumerable.Range(j, i & 7).Select((n, k) => n * k).Skip(1).Take(j & 3).Sum());
        p.Put(numbers.TakeWhile(n => n > 0).Aggregate(1L, (product, n) => product * n)); p.Put(numbers.Aggregate((a, b) => a - b));
        var query = from n in numbers let square = n * n where square > i select square - n;
        numbers[2] = 30;
        p.Put(query.Sum() + query.Count());
        long walked = 0;
        foreach (int n in numbers.Where(n => n != j).Skip(i & 1).Take(3))
            foreach (int k in Enumerable.Range(n, 3))
            {
                if (k % 7 == 0) break;
                walked = walked * 3 + k;
            }
        foreach (var (n, q) in numbers.Zip(points)) walked += n * q.Y;
        p.Put(walked); p.Put(numbers.Zip(numbers.Where(n => n > 5), (a, b) => a - 2 * b).Sum());
        p.Put((j > 0 ? numbers : numbers.Select(n => -n)).First(n => n > 7));
        p.Put(numbers.Sum(a => numbers.Count(b => b < a)));
    }
}

struct Generics : ICase
{
    interface IShape
    {
        int Area();
        void Grow(int by);
        int Doubled() { Grow(2); return Area(); }
        static virtual int Sides => 0;
    }

    interface IPolygon : IShape { static int IShape.Sides => 3; }
    interface IFold<T> { static abstract T Combine<TOther>(T a, TOther b) where TOther : IShape; }

    struct Square(int side) : IShape
    {
        public readonly int Area() => side * side;
        public void Grow(int by) => side += by;
        public static int Sides => 4;
    }

    struct Triangle() : IPolygon
    {
        int size = 6;
        readonly int IShape.Area() => size / 2;
        void IShape.Grow(int by) => size *= by;
    }

    struct Dot : IShape { public readonly int Area() => 0; public void Grow(int by) { } }

    struct Adds : IFold<long>, IFold<int>
    {
        public static long Combine<TOther>(long a, TOther b) where TOther : IShape => a + b.Area();
        public static int Combine<TOther>(int a, TOther b) where TOther : IShape => a - b.Area();
    }

    struct Holder<T> where T : IShape { public T Shape; public int Grown(int by) { Shape.Grow(by); return Shape.Area(); } }

    static int Measure<T>(int by) where T : IShape, new() => new Holder<T> { Shape = new T() }.Grown(by) * 10 + T.Sides;
    static int OnACopy<T>(T shape) where T : IShape => shape.Doubled() * 100 + shape.Area();
    static T Fold<TFold, T>(T start, Square shape) where TFold : IFold<T> => TFold.Combine(start, shape);

    static double Special<T>(T value)
    {
        if (typeof(T) == typeof(float)) return (float)(object)value * 2;
        if (value is int whole) return whole + 0.5;
        if (new T[1] is long[] longs) return longs.Length + ((long[])(object)longs)[0];
        return value == null ? -2 : default(T) is IShape ? 1 : -1;
    }

    public static void Run(ref Probe p)
    {
        p.Put(Measure<Square>(p.I)); p.Put(Measure<Triangle>(p.I)); p.Put(Measure<Dot>(p.I));
        p.Put(Fold<Adds, long>(p.A, new Square(p.J))); p.Put(Fold<Adds, int>(p.I, new Square(p.J)));
        p.Put(OnACopy(new Square(p.I))); p.Put(OnACopy(new Triangle()));
        p.Put(Special(p.F)); p.Put(Special(p.I)); p.Put(Special(p.A)); p.Put(Special(new Dot()));
    }
}
