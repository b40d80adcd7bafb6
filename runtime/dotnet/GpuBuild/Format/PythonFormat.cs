using System.Globalization;
using System.Numerics;
using System.Text.RegularExpressions;

namespace GpuBuild.Format;

/// <summary>Python's `str.format` for numbers, which is the notation of a manifest's messages.</summary>
internal static partial class PythonFormat
{
    private static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;

    public static string Fill(string template, Number[] values, Scalar[] types)
    {
        int next = 0;
        return Fields().Replace(template, field =>
        {
            if (field.Value is "{{" or "}}") return field.Value[..1];
            Json.Require(field.Length > 1, "a message has a stray brace");
            int k = field.Groups["number"].Length > 0 ? int.Parse(field.Groups["number"].Value, Invariant) : next++;
            string specification = field.Groups["specification"].Value;
            return field.Groups["conversion"].Success
                ? new Specification(specification).Pad("", Value(values[k], types[k], ""), '<')
                : Value(values[k], types[k], specification);
        });
    }

    public static string Value(Number value, Scalar type, string specification)
    {
        if (type == Scalar.Bool && specification == "") return value.IsTrue ? "True" : "False";
        var format = new Specification(specification);
        char kind = format.Kind;
        string prefix = "", digits;
        bool isNegative;
        if (!value.IsFloat && "\0dnbcoxX".Contains(kind))
        {
            ulong magnitude = (ulong)Int128.Abs(value.Integer);
            isNegative = value.Integer < 0;
            if (format.Has("alternate") && "boxX".Contains(kind)) prefix = $"0{kind}";
            digits = kind switch
            {
                'b' or 'x' or 'X' => magnitude.ToString($"{kind}", Invariant),
                'o' => Convert.ToString((long)magnitude, 8),
                'c' => char.ConvertFromUtf32((int)Math.Min(magnitude, 0x10FFFF)),
                _ => magnitude.ToString(Invariant),
            };
        }
        else
        {
            double real = value.Real;
            digits = Real(Math.Abs(real), specification == "" ? type : Scalar.F64, format);
            bool isZero = double.IsFinite(real) && digits.Split('e')[0].All(digit => digit is < '1' or > '9');
            isNegative = double.IsNegative(real) && !double.IsNaN(real) && !(isZero && format.Has("z"));
            if (char.IsUpper(kind)) digits = digits.ToUpperInvariant();
        }
        prefix = (isNegative ? "-" : format["sign"].Trim('-')) + prefix;
        return format.Pad(prefix, format.Group(digits, prefix.Length), '>');
    }

    private static string Real(double value, Scalar type, Specification format)
    {
        char kind = char.ToLowerInvariant(format.Kind);
        string percent = kind == '%' ? "%" : "";
        bool keepsPoint = format.Has("alternate");
        value *= kind == '%' ? 100 : 1;
        if (!double.IsFinite(value)) return (double.IsNaN(value) ? "nan" : "inf") + percent;
        int precision = format.Has("precision") ? int.Parse(format["precision"], Invariant) : 6;
        if (kind is 'f' or '%') return Pointed(Rounded(value, precision), precision, keepsPoint) + percent;
        Json.Require("\0egn".Contains(kind), $"a float has no format `{kind}`");

        int count = kind == 'e' ? precision + 1 : Math.Max(precision, 1), longest = kind == '\0' ? count - 1 : count;
        if (kind == '\0' && !format.Has("precision"))
        {
            (count, longest) = type switch
            {
                Scalar.F16 => (Shortest((Half)value), 3),
                Scalar.F32 => (Shortest((float)value), 6),
                _ => (Shortest(value), 16),
            };
        }
        int exponent = value == 0 ? 0 : (int)Math.Floor(Math.Log10(value)) - 1;
        while (Rounded(value, count - 1 - exponent).Length > count) exponent++;
        string digits = Rounded(value, count - 1 - exponent);
        if (kind == 'e' || exponent < -4 || exponent >= longest)
        {
            string mantissa = Pointed(digits, count - 1, keepsPoint);
            return (kind == 'e' || keepsPoint ? mantissa : Trimmed(mantissa)) + exponent.ToString("'e+'00;'e-'00", Invariant);
        }
        string text = Pointed(digits.PadRight(Math.Max(exponent + 1, 0), '0'), Math.Max(count - 1 - exponent, 0), true);
        text = keepsPoint ? text : Trimmed(text);
        return kind == '\0' && (text[^1] == '.' || !text.Contains('.')) ? text.TrimEnd('.') + ".0" : text;
    }

    /// <summary>The fewest digits that tell a value from its neighbours.</summary>
    private static int Shortest<T>(T value) where T : IFormattable =>
        Math.Max(value.ToString("R", Invariant).Split('E')[0].Replace(".", "").Trim('0').Length, 1);

    /// <summary>The digits of a value times a power of ten, rounded to even as .NET's own formats do not.</summary>
    private static string Rounded(double value, int decimals)
    {
        int exponent = value == 0 ? 0 : Math.ILogB(value) - 52;
        BigInteger top = (new BigInteger(Math.ScaleB(value, -exponent)) << Math.Max(exponent, 0)) * BigInteger.Pow(10, Math.Max(decimals, 0));
        BigInteger bottom = BigInteger.Pow(10, Math.Max(-decimals, 0)) << Math.Max(-exponent, 0);
        var (whole, rest) = BigInteger.DivRem(top, bottom);
        return (2 * rest > bottom || (2 * rest == bottom && !whole.IsEven) ? whole + 1 : whole).ToString(Invariant);
    }

    private static string Pointed(string digits, int decimals, bool keepsPoint)
    {
        digits = digits.PadLeft(decimals + 1, '0');
        return decimals > 0 || keepsPoint ? digits.Insert(digits.Length - decimals, ".") : digits;
    }

    private static string Trimmed(string text) => text.Contains('.') ? text.TrimEnd('0').TrimEnd('.') : text;

    [GeneratedRegex(@"\{\{|\}\}|\{(?<number>[0-9]*)(?<conversion>![rsa])?(:(?<specification>[^{}]*))?\}|[{}]")]
    private static partial Regex Fields();

    [GeneratedRegex(@"^((?<fill>.)?(?<align>[<>=^]))?(?<sign>[-+ ])?(?<z>z)?(?<alternate>#)?(?<zero>0)?(?<width>[0-9]+)?"
        + @"(?<group>[,_])?(\.(?<precision>[0-9]+))?(?<kind>[bcdeEfFgGnosxX%])?$")]
    private static partial Regex Specifications();

    private sealed class Specification
    {
        private readonly Match match;

        public Specification(string text) => Json.Require((match = Specifications().Match(text)).Success, $"`{text}` is no format");

        public char Kind => Has("kind") ? this["kind"][0] : '\0';

        private int Width => Has("width") ? int.Parse(this["width"], Invariant) : 0;

        private char Filler => Has("fill") ? this["fill"][0] : Has("zero") ? '0' : ' ';

        public string this[string part] => match.Groups[part].Value;

        public bool Has(string part) => match.Groups[part].Success;

        /// <summary>Separates thousands, also among the zeros that pad a number.</summary>
        public string Group(string text, int used)
        {
            bool isDecimal = !"boxX".Contains(Kind);
            int count = isDecimal ? text.TakeWhile(char.IsAsciiDigit).Count() : text.Length, step = isDecimal ? 3 : 4;
            if (!Has("group") || count == 0) return text;
            for (; Filler == '0' && Alignment('>') == '=' && used + text.Length + (count - 1) / step < Width; count++) text = "0" + text;
            for (int at = count - step; at > 0; at -= step) text = text.Insert(at, this["group"]);
            return text;
        }

        public string Pad(string prefix, string text, char usual)
        {
            string padding = new(Filler, Math.Max(Width - prefix.Length - text.Length, 0));
            return Alignment(usual) switch
            {
                '<' => prefix + text + padding,
                '=' => prefix + padding + text,
                '^' => padding.Insert(padding.Length / 2, prefix + text),
                _ => padding + prefix + text,
            };
        }

        private char Alignment(char usual) => Has("align") ? this["align"][0] : Has("zero") && usual == '>' ? '=' : usual;
    }
}
