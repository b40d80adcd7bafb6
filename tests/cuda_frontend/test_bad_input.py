"""Files as people save them give the same kernels, and what passes a limit is refused."""

from cuda_frontend.projects import translate
from gpubuild import ir

FILES = {
    "größe.cu": """// Größe
#include "maße.h"
__device__ int zählen(int);
__global__ void füllen(Maß* maße) {
\tint länge = TWICE(maße->höhe);
\tprintf("größer als %d\\n", zählen(länge));
}
int main() { return unbekannt; }
""",
    "maße.h": "struct Maß { int höhe; };\n#define TWICE(x) \\\n  (2 * x)\n",
    "zählen.cu": "__device__ int zählen(int n) { return n + 1; }",
}


def described(root, encoding, line_end):
    files = {name: text.replace("\n", line_end).encode(encoding) for name, text in FILES.items()}
    translation = translate(root, files)
    [kernel], [warning] = translation.kernels, translation.diagnostics
    assert set(translation.inputs) == {root / name for name in FILES}
    assert (warning.severity, str(warning.location)) == ("warning", "größe.cu:8")
    return ir.format_kernel(kernel, lines=True)


def test_encodings_line_ends_and_names(tmp_path):
    plain = described(tmp_path / "plain", "utf-8", "\n")
    assert all(word in plain for word in ("füllen", "maße", "größer als", "zählen.cu:1"))
    assert described(tmp_path / "日本語 #1 $x", "utf-8-sig", "\r\n") == plain
    assert described(tmp_path / "wide", "utf-16", "\r\n") == plain


def chain(first, each, count):
    return first + "".join(each.format(k=k + 1, last=k) for k in range(count))


PAST_LIMITS = {
    "more than 300,000 instructions": chain(
        "__device__ int f0(int x) { return x + 1; }",
        "__device__ int f{k}(int x) {{ return f{last}(f{last}(x)); }}",
        30,
    )
    + "__global__ void calls(int* x) { *x = f30(*x); }",
    "more than 65,536 members": chain(
        "struct W0 { char a; };", "struct W{k} {{ W{last} a, b; }};", 17
    )
    + "__global__ void wide(W17* x) {}",
    "nested more than 100 deep": chain(
        "struct D0 { int a; };", "struct D{k} {{ D{last} a; }};", 120
    )
    + "__global__ void deep(D120* x) {}",
    "more than 32,764 bytes": "struct Big { char a[32768]; }; __global__ void big(Big x) {}",
    "or 64 pointers": "struct Many { int* a[65]; }; __global__ void many(Many x) {}",
    "over 67,108,864 bytes": "__device__ int v[1 << 25] = {1}; __global__ void k() { v[1] = 1; }",
    "more than 4,096 columns": '__global__ void columns() { printf("%5000d", 1); }',
    "more than 256 different texts": "__global__ void texts(int n) { printf("
    + f'"{"%.2d" * 9}"{", n" * 9}); }}',
}


def test_each_limit_is_named_at_the_line_that_passes_it(tmp_path):
    text = "\n".join([*PAST_LIMITS.values(), "__global__ void within(int* x) { *x = f5(*x); }"])
    translation = translate(tmp_path, {"k.cu": text})
    errors = {each.location.line: each.message for each in translation.diagnostics}
    for line, wanted in enumerate(PAST_LIMITS, 1):
        assert wanted in errors[line]
    assert [kernel.name for kernel in translation.kernels] == ["within"]
