// IEEE 754 arithmetic on WGSL's floats.
//
// A shader compiler may reorder sums, assume that there is no NaN, infinity or negative zero, divide
// roughly and flush subnormals. So every result passes through an integer operation that it cannot
// see through, and all but the plainest arithmetic is done or corrected in integers.
//
// $F is the type, $U and $I the integers of its width $BITS, and $M the bits of its fraction.
// The driver sets gb_flushes_$F where it finds that the device flushes subnormals.

fn gb_float_$F(bits: $U) -> $F {
    return bitcast<$F>(bits | $U(gb_arguments.gb_zero));
}

fn gb_keep_$F(a: $F) -> $F {
    return gb_float_$F(bitcast<$U>(a));
}

// NVIDIA's selection between floats may flush too.
fn gb_select_$F(a: $F, b: $F, takes_b: bool) -> $F {
    return gb_float_$F(select(bitcast<$U>(a), bitcast<$U>(b), takes_b));
}

fn gb_sign_$F(a: $F) -> $U {
    return bitcast<$U>(a) & $SIGN;
}

fn gb_size_$F(a: $F) -> $U {
    return bitcast<$U>(a) & ~$SIGN;
}

fn gb_neg_$F(a: $F) -> $F {
    return gb_float_$F(bitcast<$U>(a) ^ $SIGN);
}

fn gb_abs_$F(a: $F) -> $F {
    return gb_float_$F(gb_size_$F(a));
}

fn gb_copysign_$F(a: $F, b: $F) -> $F {
    return gb_float_$F(gb_size_$F(a) | gb_sign_$F(b));
}

// An integer that orders numbers as they are ordered.
fn gb_rank_$F(a: $F) -> $I {
    let size = $I(gb_size_$F(a));
    return select(size, -size, gb_sign_$F(a) != $U(0));
}

fn gb_ordered_$F(a: $F, b: $F) -> bool {
    return max(gb_size_$F(a), gb_size_$F(b)) <= $INFINITY;
}

fn gb_eq_$F(a: $F, b: $F) -> bool {
    return gb_ordered_$F(a, b) & (gb_rank_$F(a) == gb_rank_$F(b));
}

fn gb_ne_$F(a: $F, b: $F) -> bool {
    return !gb_eq_$F(a, b);
}

fn gb_gt_$F(a: $F, b: $F) -> bool {
    return gb_ordered_$F(a, b) & (gb_rank_$F(a) > gb_rank_$F(b));
}

fn gb_ge_$F(a: $F, b: $F) -> bool {
    return gb_ordered_$F(a, b) & (gb_rank_$F(a) >= gb_rank_$F(b));
}

fn gb_lt_$F(a: $F, b: $F) -> bool {
    return gb_gt_$F(b, a);
}

fn gb_le_$F(a: $F, b: $F) -> bool {
    return gb_ge_$F(b, a);
}

fn gb_min_$F(a: $F, b: $F) -> $F {
    return gb_select_$F(a, b, gb_gt_$F(a, b) | (gb_size_$F(a) > $INFINITY));
}

fn gb_max_$F(a: $F, b: $F) -> $F {
    return gb_select_$F(a, b, gb_gt_$F(b, a) | (gb_size_$F(a) > $INFINITY));
}

fn gb_trunc_$F(a: $F) -> $F {
    let exponent = i32(gb_size_$F(a) >> $M) - $BIAS;
    let fraction = select($FRACTION >> u32(clamp(exponent, 0, $M)), ~$SIGN, exponent < 0);
    return gb_float_$F(bitcast<$U>(a) & ~fraction);
}

fn gb_floor_$F(a: $F) -> $F {
    let whole = gb_trunc_$F(a);
    let is_above = (gb_sign_$F(a) != $U(0)) & (bitcast<$U>(whole) != bitcast<$U>(a));
    return gb_select_$F(whole, gb_keep_$F(whole - 1.0), is_above);
}

fn gb_ceil_$F(a: $F) -> $F {
    return gb_neg_$F(gb_floor_$F(gb_neg_$F(a)));
}

fn gb_rint_$F(a: $F) -> $F {
    let large = $U($BIAS + $M) << $M;
    let shift = gb_float_$F(large);
    let rounded = gb_copysign_$F(gb_keep_$F(gb_abs_$F(a) + shift) - shift, a);
    return gb_select_$F(rounded, a, gb_size_$F(a) >= large);
}

// A magnitude: digits * 2**exponent.
struct gb_Parts_$F {
    digits: $U,
    exponent: i32,
}

// The parts of a finite number but zero, whose highest digit is then bit $M.
fn gb_parts_$F(a: $F) -> gb_Parts_$F {
    let field = max(gb_size_$F(a) >> $M, $U(1));
    let digits = gb_size_$F(a) - ((field - $U(1)) << $M);
    let shift = gb_clz_$U(digits) - ($BITS - 1 - $M);
    return gb_Parts_$F(digits << u32(shift), i32(field) - $BIAS - $M - shift);
}

// The bits of the nearest magnitude in a format with this width of fraction and this bias.
fn gb_round_$F(digits: $U, exponent: i32, width: i32, bias: i32) -> $U {
    let zeros = gb_clz_$U(digits);
    let field = exponent + $BITS - 1 - zeros + bias;
    let dropped = $BITS - 1 - width + max(1 - field, 0);
    let aligned = digits << u32(zeros);
    let kept = (aligned >> u32(dropped - 1)) >> 1u;
    let rest = aligned << u32($BITS - dropped);
    let up = $U((rest | (kept & $U(1))) > $SIGN);
    let finite = ($U(max(field, 1) - 1) << u32(width)) + kept + up;
    let size = select(finite, $U(2 * bias + 1) << u32(width), field > 2 * bias);
    return select(size, $U(0), (digits == $U(0)) | (dropped > $BITS));
}

// Whether it is zero, infinite or NaN.
fn gb_is_special_$F(a: $F) -> bool {
    return gb_size_$F(a) - $U(1) >= $INFINITY - $U(1);
}

// A number with the same sign that is 1 unless it is special.
fn gb_plain_$F(a: $F) -> $F {
    return gb_select_$F(gb_copysign_$F(1.0, a), a, gb_is_special_$F(a));
}

// A tiny number in units of the least subnormal.
fn gb_enlarged_$F(a: $F) -> $F {
    let size = gb_size_$F(a);
    let normal = size + ($U($BIAS + $M - 1) << $M);
    let subnormal = bitcast<$U>($F($I(size)));
    return gb_float_$F(gb_sign_$F(a) | select(subnormal, normal, size > $FRACTION));
}

fn gb_add_$F(a: $F, b: $F) -> $F {
    // Beside a larger number than this, a subnormal changes nothing.
    if gb_flushes_$F && max(gb_size_$F(a), gb_size_$F(b)) < ($U($M + 4) << $M) {
        let sum = gb_keep_$F(gb_enlarged_$F(a) + gb_enlarged_$F(b));
        let size = gb_size_$F(sum);
        let normal = size - ($U($BIAS + $M - 1) << $M);
        let is_normal = size >= ($U($BIAS + $M) << $M);
        return gb_float_$F(gb_sign_$F(sum) | select($U($I(gb_abs_$F(sum))), normal, is_normal));
    }
    return gb_keep_$F(a + b);
}

fn gb_sub_$F(a: $F, b: $F) -> $F {
    return gb_add_$F(a, gb_neg_$F(b));
}

fn gb_mul_$F(a: $F, b: $F) -> $F {
    let product = gb_keep_$F(a * b);
    if gb_flushes_$F && gb_size_$F(product) - $U(1) >= $INFINITY {
        if gb_is_special_$F(a) | gb_is_special_$F(b) {
            return gb_keep_$F(gb_plain_$F(a) * gb_plain_$F(b));
        }
        let x = gb_parts_$F(a);
        let y = gb_parts_$F(b);
        let room = $BITS - 1 - $M;
        let p = x.digits << u32(room);
        let q = y.digits << u32(room);
        let digits = gb_mul_high_$U(p, q) | $U(p * q != $U(0));
        let size = gb_round_$F(digits, x.exponent + y.exponent - 2 * room + $BITS, $M, $BIAS);
        return gb_float_$F((gb_sign_$F(a) ^ gb_sign_$F(b)) | size);
    }
    return product;
}

// The device's own quotient is a guess, within 128 units, that the remainder corrects.
fn gb_div_$F(a: $F, b: $F) -> $F {
    let x = gb_parts_$F(a);
    let y = gb_parts_$F(b);
    let divisor = max(y.digits, $U(1));
    let guess = $U($I($F($I(x.digits)) / $F($I(divisor)) * $F($U(8) << $M))) - $U(128);
    let rest = (x.digits << ($M + 3)) - guess * divisor;
    let digits = (guess + rest / divisor) | $U(rest % divisor != $U(0));
    var size = gb_round_$F(digits, x.exponent - y.exponent - ($M + 3), $M, $BIAS);
    let is_zero = (gb_size_$F(a) == $U(0)) | (gb_size_$F(b) == $INFINITY);
    let is_infinite = (gb_size_$F(a) == $INFINITY) | (gb_size_$F(b) == $U(0));
    size = select(select(size, $U(0), is_zero), $INFINITY, is_infinite);
    size = select(size, $NAN, (is_zero & is_infinite) | !gb_ordered_$F(a, b));
    return gb_float_$F((gb_sign_$F(a) ^ gb_sign_$F(b)) | size);
}

// The device's own root is a guess, within 32 units, that one of Newton's steps corrects.
fn gb_sqrt_$F(a: $F) -> $F {
    let x = gb_parts_$F(a);
    let shift = $M + 2 + ((x.exponent - $M) & 1);
    let square = x.digits << u32(shift);
    let scale = gb_float_$F($U($BIAS + shift) << $M);
    let guess = max($U($I(sqrt(gb_keep_$F($F($I(x.digits)) * scale)))), $U(1));
    let root = guess + (square - guess * guess + $U(64) * guess) / ($U(2) * guess) - $U(32);
    let rest = $I(square - root * root);
    let digits = ((root - $U(rest < $I(0))) << 1u) | $U(rest != $I(0));
    let size = gb_round_$F(digits, ((x.exponent - shift) >> 1u) - 1, $M, $BIAS);
    let bits = select(size, bitcast<$U>(a), gb_is_special_$F(a));
    return gb_float_$F(select(bits, $NAN, bitcast<$U>(a) > $SIGN));
}

// Two words, the low one first, shifted right. The lowest bit says whether any was lost.
fn gb_shortened_$F(a: vec2<$U>, distance: i32) -> vec2<$U> {
    var words = a;
    var left = min(distance, 2 * $BITS - 1);
    if left >= $BITS {
        words = vec2(words.y | $U(words.x != $U(0)), $U(0));
        left -= $BITS;
    }
    if left <= 0 {
        return words;
    }
    let back = u32($BITS - left);
    let lost = $U((words.x << back) != $U(0));
    return vec2((words.x >> u32(left)) | (words.y << back) | lost, words.y >> u32(left));
}

fn gb_negated_$F(a: vec2<$U>) -> vec2<$U> {
    return vec2($U(0) - a.x, ~a.y + $U(a.x == $U(0)));
}

// WGSL's own fma may round twice.
fn gb_fma_$F(a: $F, b: $F, c: $F) -> $F {
    if gb_is_special_$F(a) | gb_is_special_$F(b) | (gb_size_$F(c) >= $INFINITY) {
        return gb_add_$F(gb_keep_$F(gb_plain_$F(a) * gb_plain_$F(b)), c);
    }
    let x = gb_parts_$F(a);
    let y = gb_parts_$F(b);
    let z = gb_parts_$F(c);
    let room = $BITS - 2 - $M;
    let p = x.digits << u32(room);
    let q = y.digits << u32(room);
    let first = x.exponent + y.exponent - 2 * room;
    let second = select(z.exponent - (room - 1) - $BITS, first, gb_size_$F(c) == $U(0));
    let exponent = max(first, second);
    let product = gb_shortened_$F(vec2(p * q, gb_mul_high_$U(p, q)), exponent - first);
    var addend = gb_shortened_$F(vec2($U(0), z.digits << u32(room - 1)), exponent - second);
    var sign_bit = gb_sign_$F(a) ^ gb_sign_$F(b);
    if sign_bit != gb_sign_$F(c) {
        addend = gb_negated_$F(addend);
    }
    var sum = product + addend;
    sum.y += $U(addend.x > sum.x);
    if sum.y >= $SIGN {
        sum = gb_negated_$F(sum);
        sign_bit ^= $SIGN;
    }
    let extra = $BITS - gb_clz_$U(sum.y);
    let digits = gb_shortened_$F(sum, extra).x;
    let size = gb_round_$F(digits, exponent + extra, $M, $BIAS);
    return gb_float_$F(select(sign_bit | size, $U(0), digits == $U(0)));
}

// The bits of the nearest number in a narrower format.
fn gb_narrowed_$F(a: $F, bits: u32, width: i32, bias: i32) -> u32 {
    let x = gb_parts_$F(a);
    let infinity = u32(2 * bias + 1) << u32(width);
    var size = u32(gb_round_$F(x.digits, x.exponent, width, bias));
    size = select(size, infinity | (1u << u32(width - 1)), gb_size_$F(a) > $INFINITY);
    return size | (u32(gb_sign_$F(a) != $U(0)) << (bits - 1u));
}

fn gb_f32_from_f16(a: u32) -> f32 {
    let size = a & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return gb_float_f32(((a & 0x8000u) << 16u) | select(subnormal, normal, size >= 0x400u));
}

fn gb_f64_from_f32(a: f32) -> f64 {
    let x = gb_parts_f32(a);
    let finite = (u64(x.digits) << 29u) + (u64(x.exponent + 1045) << 52u);
    var size = select(finite, 0lu, gb_size_f32(a) == 0u);
    size = select(size, (u64(gb_size_f32(a)) << 29u) | (0x7fflu << 52u), gb_size_f32(a) >= 0x7f800000u);
    return gb_float_f64((u64(gb_sign_f32(a)) << 32u) | size);
}

// Some devices go by way of a double, and so round twice.
fn gb_f32_from_$T(a: $T) -> f32 {
    let size = u32(gb_round_f64(gb_size_$T(a), 0, 23, 127));
    return gb_float_f32(size | select(0u, 0x80000000u, a < $T(0)));
}

fn gb_truncated_${T}_$F(a: $F) -> $T {
    let is_negative = gb_sign_$F(a) != $U(0);
    let is_beyond = gb_size_$F(a) >= ($U($BIAS + $DIGITS) << $M);
    let whole = select($T(a), select($MOST, $LEAST, is_negative), is_beyond);
    return select(whole, $T(0), (gb_size_$F(a) > $INFINITY) | (is_negative & ($LEAST == $T(0))));
}
