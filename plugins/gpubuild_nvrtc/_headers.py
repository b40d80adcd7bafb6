"""What takes the place of the headers that NVRTC lacks or cannot compile, since it has no host."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

_IN_LIBCUDACXX = (
    "array bit climits complex concepts cstddef cstdint functional limits numbers numeric optional "
    "span tuple type_traits utility"
)
_HOST_ONLY = re.compile(
    r"[a-z_]+|(?:sys|bits|thrust|cub/device|GL|nvtx3)/.*"
    r"|(?:assert|ctype|errno|getopt|malloc|math|omp|mpi|pthread|stdarg|stdbool|stdio|stdlib)\.h"
    r"|(?:string|time|unistd|inttypes|cuda|cuda_runtime|cuda_runtime_api|cuda_profiler_api)\.h"
    r"|(?:device_launch_parameters|curand|(?:cufft|cusparse|cusolver|cudnn|nvToolsExt|nccl)\w*)\.h"
)
_CUB_PARTS = {
    "block": "adjacent_difference discontinuity exchange histogram load merge_sort radix_rank "
    "radix_sort reduce scan shuffle store",
    "warp": "exchange load merge_sort reduce scan store",
}
_FUNCTIONS = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 "
    "expm1 fabs floor fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma log log10 "
    "log1p log2 memcpy memset nearbyint pow printf rint round signbit sin sinh sqrt tan tanh "
    "tgamma trunc"
)


def _macros(values: Mapping[str, object]) -> str:
    return "".join(f"#ifndef {k}\n#define {k} {value}\n#endif\n" for k, value in values.items())


_MATHS = {
    "INFINITY": "(cuda::std::numeric_limits<float>::infinity())",
    "NAN": "(cuda::std::numeric_limits<float>::quiet_NaN())",
    "M_E": np.e,
    "M_LN2": "0.6931471805599453",
    "M_LOG2E": "1.4426950408889634",
    "M_PI": np.pi,
    "M_SQRT2": "1.4142135623730951",
    "M_SQRT1_2": "0.7071067811865476",
    "M_2_SQRTPI": "1.1283791670955126",
}
_FLOAT_LIMITS = {
    f"{prefix}_{name}": f"{float(getattr(np.finfo(kind), attribute))!r}{suffix}"
    for prefix, kind, suffix in (("FLT", "f4", "f"), ("DBL", "f8", ""))
    for name, attribute in (("MAX", "max"), ("MIN", "smallest_normal"), ("EPSILON", "eps"))
}
_ALGORITHM = """#pragma once
namespace std {
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
}
"""

PRELUDE = "".join(
    [
        "#include <cuda/std/cstdint>\n#include <cuda/std/limits>\n",
        *(f"using cuda::std::{u}int{n}_t;\n" for u in ("", "u") for n in (8, 16, 32, 64, "ptr")),
        "namespace std {\nusing namespace cuda::std;\n",
        *(f"using ::{name};\n" for name in _FUNCTIONS.split()),
        "}\n",
        _macros(_MATHS),
    ]
)
"""What nvcc gives every file unasked."""


def stand_in(header: str) -> str | None:
    """The text for a header, or None if NVRTC is to look for the real one."""
    standard = f"c{header[:-2]}" if header.endswith(".h") else header
    if standard == "cfloat":
        return _macros(_FLOAT_LIMITS)
    if standard in _IN_LIBCUDACXX.split():
        return f"#include <cuda/std/{standard}>\n"
    if header == "algorithm":
        return _ALGORITHM
    if header == "cub/cub.cuh":
        parts = ((scope, part) for scope, names in _CUB_PARTS.items() for part in names.split())
        return "".join(f"#include <cub/{scope}/{scope}_{part}.cuh>\n" for scope, part in parts)
    if header.startswith("cublas"):
        return "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
    return "" if _HOST_ONLY.fullmatch(header) else None
