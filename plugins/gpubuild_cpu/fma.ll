; Exact fused multiply-adds for processors that have none. LLVM calls them by C's names.

declare double @llvm.fabs.f64(double)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i256 @llvm.ctlz.i256(i256, i1)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.smin.i64(i64, i64)

; The product is exact in a double. The sum is rounded to odd, so that the last rounding is right.
define hidden float @fmaf(float %a, float %b, float %c) nounwind nobuiltin {
  %x = fpext float %a to double
  %y = fpext float %b to double
  %z = fpext float %c to double
  %product = fmul double %x, %y
  %sum = fadd double %product, %z
  %z.kept = fsub double %sum, %product
  %product.kept = fsub double %sum, %z.kept
  %z.lost = fsub double %z, %z.kept
  %product.lost = fsub double %product, %product.kept
  %lost = fadd double %z.lost, %product.lost
  %inexact = fcmp one double %lost, 0.0
  %sum.bits = bitcast double %sum to i64
  %lost.bits = bitcast double %lost to i64
  %signs = xor i64 %sum.bits, %lost.bits
  %overshot = lshr i64 %signs, 63
  %truncated = sub i64 %sum.bits, %overshot
  %odd = or i64 %truncated, 1
  %bits = select i1 %inexact, i64 %odd, i64 %sum.bits
  %wide = bitcast i64 %bits to double
  %result = fptrunc double %wide to float
  ret float %result
}

; A finite double that is not zero is, but for its sign, m * 2**e with 2**52 <= m < 2**53.
define internal { i64, i64 } @split(double %x) nounwind {
  %bits = bitcast double %x to i64
  %high = lshr i64 %bits, 52
  %field = and i64 %high, 2047
  %fraction = and i64 %bits, u0xFFFFFFFFFFFFF
  %normal = icmp ne i64 %field, 0
  %leading = select i1 %normal, i64 u0x10000000000000, i64 0
  %digits = or i64 %fraction, %leading
  %zeros = call i64 @llvm.ctlz.i64(i64 %digits, i1 false)
  %shift = sub i64 %zeros, 11
  %m = shl i64 %digits, %shift
  %biased = call i64 @llvm.smax.i64(i64 %field, i64 1)
  %unshifted = sub i64 %biased, 1075
  %e = sub i64 %unshifted, %shift
  %half = insertvalue { i64, i64 } poison, i64 %m, 0
  %both = insertvalue { i64, i64 } %half, i64 %e, 1
  ret { i64, i64 } %both
}

define internal i1 @is_ordinary(double %x) nounwind {
  %size = call double @llvm.fabs.f64(double %x)
  %some = fcmp ogt double %size, 0.0
  %finite = fcmp olt double %size, 0x7FF0000000000000
  %both = and i1 %some, %finite
  ret i1 %both
}

; A term of up to 106 bits, in units of 2**(top - 128). One that is smaller still only breaks ties.
define internal i256 @align(i256 %m, i64 %e, i64 %top, i64 %sign) nounwind {
  %gap = sub i64 %top, %e
  %room = sub i64 128, %gap
  %shift = call i64 @llvm.smax.i64(i64 %room, i64 0)
  %wide.shift = zext i64 %shift to i256
  %size = shl i256 %m, %wide.shift
  %negated = sub i256 0, %size
  %negative = icmp slt i64 %sign, 0
  %term = select i1 %negative, i256 %negated, i256 %size
  ret i256 %term
}

; The sum is made exactly in integers, and rounded once.
define hidden double @fma(double %a, double %b, double %c) nounwind nobuiltin {
start:
  %product = fmul double %a, %b
  %a.ok = call i1 @is_ordinary(double %a)
  %b.ok = call i1 @is_ordinary(double %b)
  %factors.ok = and i1 %a.ok, %b.ok
  br i1 %factors.ok, label %addend, label %exact.product
exact.product:
  %plain = fadd double %product, %c
  ret double %plain
addend:
  %c.ok = call i1 @is_ordinary(double %c)
  br i1 %c.ok, label %general, label %special.addend
special.addend:
  %c.zero = fcmp oeq double %c, 0.0
  %special = select i1 %c.zero, double %product, double %c
  ret double %special
general:
  %a.parts = call { i64, i64 } @split(double %a)
  %b.parts = call { i64, i64 } @split(double %b)
  %c.parts = call { i64, i64 } @split(double %c)
  %a.m = extractvalue { i64, i64 } %a.parts, 0
  %b.m = extractvalue { i64, i64 } %b.parts, 0
  %c.m = extractvalue { i64, i64 } %c.parts, 0
  %a.e = extractvalue { i64, i64 } %a.parts, 1
  %b.e = extractvalue { i64, i64 } %b.parts, 1
  %c.e = extractvalue { i64, i64 } %c.parts, 1
  %a.wide = zext i64 %a.m to i256
  %b.wide = zext i64 %b.m to i256
  %c.wide = zext i64 %c.m to i256
  %p.m = mul i256 %a.wide, %b.wide
  %p.e = add i64 %a.e, %b.e
  %q.m = shl i256 %c.wide, 53
  %q.e = sub i64 %c.e, 53
  %top = call i64 @llvm.smax.i64(i64 %p.e, i64 %q.e)
  %p.sign = bitcast double %product to i64
  %q.sign = bitcast double %c to i64
  %p = call i256 @align(i256 %p.m, i64 %p.e, i64 %top, i64 %p.sign)
  %q = call i256 @align(i256 %q.m, i64 %q.e, i64 %top, i64 %q.sign)
  %sum = add i256 %p, %q
  %cancels = icmp eq i256 %sum, 0
  br i1 %cancels, label %zero, label %round
zero:
  ret double 0.0
round:
  %negative = icmp slt i256 %sum, 0
  %negated = sub i256 0, %sum
  %size = select i1 %negative, i256 %negated, i256 %sum
  %wide.zeros = call i256 @llvm.ctlz.i256(i256 %size, i1 true)
  %zeros = trunc i256 %wide.zeros to i64
  %unit = sub i64 %top, 128
  %spare = sub i64 203, %zeros
  %normal.ulp = add i64 %unit, %spare
  %ulp = call i64 @llvm.smax.i64(i64 %normal.ulp, i64 -1074)
  %excess = sub i64 %ulp, %unit
  %shift = call i64 @llvm.smin.i64(i64 %excess, i64 250)
  %wide.shift = zext i64 %shift to i256
  %floor = lshr i256 %size, %wide.shift
  %is.odd = and i256 %floor, 1
  %one = shl i256 1, %wide.shift
  %half = lshr i256 %one, 1
  %under.half = sub i256 %half, 1
  %bias = add i256 %under.half, %is.odd
  %biased = add i256 %size, %bias
  %wide.digits = lshr i256 %biased, %wide.shift
  %digits = trunc i256 %wide.digits to i64
  %field = add i64 %ulp, 1074
  %exponent = shl i64 %field, 52
  %finite = add i64 %exponent, %digits
  %overflows = icmp sgt i64 %ulp, 971
  %magnitude = select i1 %overflows, i64 u0x7FF0000000000000, i64 %finite
  %sign = select i1 %negative, i64 u0x8000000000000000, i64 0
  %bits = or i64 %magnitude, %sign
  %result = bitcast i64 %bits to double
  ret double %result
}
