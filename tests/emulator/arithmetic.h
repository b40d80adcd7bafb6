// PTX's operations on values. Approximate instructions give the correctly rounded result.
#pragma once
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>

#include "program.h"

template <class To, class From> To bit_cast(From from) {
    To to{};
    memcpy(&to, &from, std::min(sizeof to, sizeof from));
    return to;
}

inline u64 low_bits(u64 value, int count) { return count < 64 ? value & ((1ull << count) - 1) : value; }

inline u64 extended(u64 value, Type type) {
    int spare = 64 - type.bits * type.count;
    return type.kind == 's' ? u64(i64(value << spare) >> spare) : value << spare >> spare;
}

inline __int128 integer(u64 value, Type type) {
    value = extended(value, type);
    return type.kind == 's' ? __int128(i64(value)) : __int128(value);
}

inline __int128 saturated(__int128 value, Type type) {
    __int128 most = low_bits(~0ull, type.bits - (type.kind == 's'));
    return std::clamp(value, type.kind == 's' ? -most - 1 : 0, most);
}

inline double decoded(u64 bits, Type type, bool flushes = false) {
    if (type.bits == 64) return bit_cast<double>(bits);
    if (type.bits == 32) return bit_cast<float>(flushes && !(bits & 0x7F800000) ? bits & 1u << 31 : bits);
    int width = type.bits - 1 - type.exponent, top = (1 << type.exponent) - 1;
    int fraction = low_bits(bits, width), exponent = (bits >> width) & top;
    double size = ldexp(fraction + (exponent ? 1 << width : 0), std::max(exponent, 1) - top / 2 - width);
    if (exponent == top && type.exponent != 4) size = fraction ? NAN : INFINITY;
    if (exponent == top && type.exponent == 4 && fraction == 7) size = NAN;
    return bits >> (type.bits - 1) & 1 ? -size : size;
}

// Rounds in the current mode.
template <class Real> u64 encoded(Real value, Type type, int flags = 0) {
    if (flags & sat) value = value > 0 ? std::min<Real>(value, 1) : 0;
    if (flags & relu && value <= 0) value = 0;
    if (type.bits == 64) return bit_cast<u64>(double(value));
    if (value != value) return low_bits(~0ull, type.bits - 1);
    if (type.bits == 32) {
        u32 bits = bit_cast<u32>(float(value));
        return flags & ftz && !(bits & 0x7F800000) ? bits & 1u << 31 : bits;
    }
    int width = type.bits - 1 - type.exponent, top = (1 << type.exponent) - 1, least = 1 - top / 2;
    u64 infinity = type.exponent == 4 ? 0x7F : u64(top) << width, size = infinity;
    if (std::isfinite(value)) {
        int exponent = value ? std::max(std::ilogb(value), least) : least;
        u64 steps = std::fabs(std::nearbyint(std::ldexp(value, width - exponent)));
        size = std::min((u64(exponent - least) << width) + steps, infinity);
    }
    size -= size == infinity && flags & finite_only;
    return size | u64(std::signbit(value)) << (type.bits - 1);
}

struct Rounding {
    int mode;
    Rounding(int mode) : mode(mode) { if (mode) fesetround(mode); }
    ~Rounding() { if (mode) fesetround(FE_TONEAREST); }
};

[[noreturn]] inline void unsupported(const Instruction &in) {
    throw Fault(715, "the emulator lacks " + in.name);
}

template <class Real> Real real_result(const Instruction &in, Opcode opcode, Real a, Real b, Real c) {
    switch (opcode) {
    case op_add: return a + b;
    case op_sub: return a - b;
    case op_mul: return a * b;
    case op_div: return a / b;
    case op_fma: case op_mad: return std::fma(a, b, c);
    case op_sqrt: return std::sqrt(a);
    case op_rcp: return 1 / a;
    case op_rsqrt: return 1 / sqrt(double(a));
    case op_ex2: return exp2(double(a));
    case op_lg2: return log2(double(a));
    case op_sin: return sin(double(a));
    case op_cos: return cos(double(a));
    case op_tanh: return tanh(double(a));
    case op_min: case op_max:
        if (a != a || b != b) return in.flags & keeps_nan ? NAN : a != a ? b : a;
        return (a == b ? std::signbit(a) : a < b) == (opcode == op_min) ? a : b;
    default: unsupported(in);
    }
}

inline u64 float_result(const Instruction &in, Opcode opcode, u64 a, u64 b, u64 c) {
    Type type = in.type;
    Rounding mode(in.rounding);
    u64 result = 0, sign = 1ull << (type.bits - 1);
    for (int shift = 0; shift < type.bits * type.count; shift += type.bits) {
        u64 x = low_bits(a >> shift, type.bits), y = b >> shift, bits;
        auto value = [&](u64 given) { return decoded(given, type, in.flags & ftz); };
        if (opcode == op_neg || opcode == op_abs) bits = opcode == op_neg ? x ^ sign : x & ~sign;
        else if (opcode == op_copysign) bits = (x & sign) | (y & (sign - 1));
        else if (type.bits == 32)
            bits = encoded(real_result<float>(in, opcode, value(x), value(y), value(c)), type, in.flags);
        else bits = encoded(real_result(in, opcode, value(x), value(y), value(c >> shift)), type, in.flags);
        if (type.bits == 64 && in.flags & approx && in.flags & ftz) bits &= ~0ull << 32;
        result |= bits << shift;
    }
    return result;
}

inline u64 permuted(u64 bytes, u32 selectors) {
    u64 result = 0;
    for (int k = 0; k < 4; k++, selectors >>= 4) {
        u64 byte = bytes >> 8 * (selectors & 7) & 255;
        result |= (selectors & 8 ? (byte >> 7) * 255 : byte) << 8 * k;
    }
    return result;
}

inline u64 integer_result(const Instruction &in, Opcode opcode, const u64 *given, bool &carry) {
    Type type = in.type;
    int bits = type.bits;
    __int128 a = integer(given[0], type), b = integer(given[1], type), result = 0;
    u64 c = given[2];
    auto carried = [&](u64 x, u64 y, bool subtracts, bool takes_carry) {
        __int128 other = __int128(low_bits(y, bits)) + (takes_carry && carry);
        __int128 sum = low_bits(x, bits) + (subtracts ? -other : other);
        if (in.flags & cc) carry = sum >> bits;
        return sum;
    };
    switch (opcode) {
    case op_add: case op_addc:
        result = in.flags & sat ? saturated(a + b, type) : carried(a, b, false, opcode == op_addc);
        break;
    case op_sub: case op_subc:
        result = in.flags & sat ? saturated(a - b, type) : carried(a, b, true, opcode == op_subc);
        break;
    case op_mul: case op_mad: case op_madc:
        result = (unsigned __int128)a * b >> (in.flags & hi ? bits : 0);
        if (in.flags & wide) return extended(result + (opcode == op_mul ? 0 : c), {type.kind, 2 * bits});
        if (opcode != op_mul) result = carried(result, c, false, opcode == op_madc);
        break;
    case op_div: result = b ? a / b : -1; break;
    case op_rem: result = b ? a % b : -1; break;
    case op_abs: result = a < 0 ? -a : a; break;
    case op_neg: result = -a; break;
    case op_min: result = std::min(a, b); break;
    case op_max: result = std::max(a, b); break;
    case op_sad: result = (a < b ? b - a : a - b) + c; break;
    case op_and: result = a & b; break;
    case op_or: result = a | b; break;
    case op_xor: result = a ^ b; break;
    case op_not: result = ~a; break;
    case op_shl: result = (unsigned __int128)a << std::min<u32>(given[1], bits); break;
    case op_shr: result = a >> std::min<u32>(given[1], bits); break;
    case op_popc: result = __builtin_popcountll(a); break;
    case op_clz: result = a ? __builtin_clzll(a) - (64 - bits) : bits; break;
    case op_prmt: result = permuted(b << 32 | a, c); break;
    case op_shf: {
        int count = in.has("clamp") ? std::min<u32>(c, 32) : c & 31;
        result = in.has("l") ? (b << 32 | a) << count >> 32 : (b << 32 | a) >> count;
        break;
    }
    case op_brev:
        for (int k = 0; k < bits; k++) result |= (a >> k & 1) << (bits - 1 - k);
        break;
    case op_lop3:
        for (int k = 0; k < 32; k++)
            result |= (given[3] >> int((a >> k & 1) << 2 | (b >> k & 1) << 1 | (c >> k & 1)) & 1) << k;
        break;
    case op_bfind: {
        u64 size = a < 0 ? ~a : a;
        int top = size ? 63 - __builtin_clzll(size) : -1;
        return u32(size && in.has("shiftamt") ? bits - 1 - top : top);
    }
    case op_bfe: {
        int start = std::min<int>(b & 255, bits), count = std::min<int>(c & 255, bits);
        result = count ? extended(a >> start, {type.kind, count}) : 0;
        break;
    }
    case op_bfi: {
        int start = std::min<int>(c & 255, bits);
        __int128 field = (unsigned __int128)low_bits(~0ull, given[3] & 255) << start;
        result = (b & ~field) | ((unsigned __int128)a << start & field);
        break;
    }
    case op_dp4a: case op_dp2a: {
        int count = opcode == op_dp4a ? 4 : 2, skipped = in.flags & hi ? 2 : 0;
        for (int k = 0; k < count; k++)
            c += extended(a >> 32 / count * k, {type.kind, 32 / count})
                 * extended(b >> 8 * (k + skipped), {in.source.kind, 8});
        result = c;
        break;
    }
    default: unsupported(in);
    }
    return extended(result, type);
}

inline bool compared(const Instruction &in, u64 a, u64 b) {
    auto order = [](auto x, auto y) { return x < y ? 1 : x == y ? 2 : x > y ? 4 : 8; };
    Type type = in.source;
    bool flushes = in.flags & ftz;
    return in.comparison & (type.kind == 'f' ? order(decoded(a, type, flushes), decoded(b, type, flushes))
                                             : order(integer(a, type), integer(b, type)));
}

// Of one value, where the types are packed.
inline u64 converted(const Instruction &in, u64 bits) {
    Type to = in.type, from = in.source;
    Rounding mode(in.rounding);
    if (from.kind != 'f') {
        __int128 value = integer(bits, from);
        if (to.kind == 'f') return encoded((long double)value, to, in.flags);
        return extended(in.flags & sat ? saturated(value, to) : value, to);
    }
    double value = decoded(bits, from, in.flags & ftz);
    if (in.flags & to_integer) value = std::nearbyint(value);
    if (to.kind == 'f') return encoded(value, to, in.flags);
    if (value != value) return from.bits == 64 || to.bits == 64 ? 1ull << (to.bits - 1) : 0;
    return saturated(__int128(std::clamp(value, -1e20, 1e20)), to);
}
