// Prints what the typed launches of Signatures.cs give. It has no kernels of its own.
using Acme.@event;
using GpuBuild;

static void Show<T>(string name, IEnumerable<T> values) => Console.WriteLine($"{name}: {string.Join(' ', values)}");

var cpu = Device.Cpu;
using var stream = cpu.CreateStream();

float[] y = [1, 2, 3];
using var ones = cpu.Upload(new float[] { 1, 1, 1 });
cpu.Saxpy(Grid.Over(3), 2f, ones, y);
ReadOnlySpan<float> tens = [10, 20];
stream.Saxpy(new Grid(1, 32), y: y.AsSpan(1), x: tens, a: 1f);
stream.Synchronize();
Show("saxpy", y);

int[] x = [10, 20];
cpu.Shift(x);
cpu.Shift(grid: x, @in: 100, target: Mode.Add, limit: 10);
cpu.Shift(x, new[] { 1, 2 });
Show("shift", x);

cpu.Apply_Twice(x);
cpu.Apply_Negate(x);
Show("apply", x);

Show("sum", new[] { cpu.Sum(ones), cpu.Sum(new[] { 1e100, 1e100 }) / 1e100 });
var order = cpu.Order(new Pair<short>(9, -4));
Show("order", new[] { order.Low, order.High });

var made = cpu.Transpose(new[,] { { 1, 2, 3 }, { 4, 5, 6 } });
Show("made", made.b.ToArray().Cast<int>().Concat(made.firsts.ToArray()));
int[,] given = new int[2, 1];
cpu.Transpose(new[,] { { 7, 8 } }, given, new int[1]);
Show("given", given.Cast<int>());

using var flat = cpu.Upload(new[] { 0, 10, 20, 30 });
Show("corners", new[] { cpu.Corners(new[,,] { { { 1, 2 } }, { { 3, 4 } } }, flat.Reshape(1, 2, 1, 2)) });
