// A PTX module, parsed.
#pragma once
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

using u64 = uint64_t;
using i64 = int64_t;
using u32 = uint32_t;

#define OPCODES(X) \
    X(abs) X(activemask) X(add) X(addc) X(and) X(atom) X(bar) X(barrier) X(bfe) X(bfi) X(bfind) \
    X(bra) X(brev) X(brx) X(call) X(clz) X(copysign) X(cos) X(cp) X(cvt) X(cvta) X(div) X(dp2a) \
    X(dp4a) X(ex2) X(exit) X(fence) X(fma) X(ld) X(ldmatrix) X(ldu) X(lg2) X(lop3) X(mad) X(madc) \
    X(match) X(max) X(membar) X(min) X(mma) X(mov) X(mul) X(nanosleep) X(neg) X(not) X(or) X(popc) \
    X(prefetch) X(prmt) X(rcp) X(red) X(redux) X(rem) X(ret) X(rsqrt) X(sad) X(selp) X(set) \
    X(setp) X(shf) X(shfl) X(shl) X(shr) X(sin) X(sqrt) X(st) X(sub) X(subc) X(tanh) X(testp) \
    X(trap) X(vote) X(wgmma) X(xor)
#define AS_OPCODE(name) op_##name,
enum Opcode { OPCODES(AS_OPCODE) };

struct Type {
    char kind = 0;  // As PTX has it: b, u, s or f. A predicate is one bit of kind b.
    int bits = 0, exponent = 0, count = 1;  // `bits` is of each of `count` packed values.
    int bytes() const { return bits * count / 8; }
};

enum Space { generic, global, shared, local, parameter };
enum Flag {
    hi = 1, wide = 2, ftz = 4, sat = 8, cc = 16, approx = 32, to_integer = 64, finite_only = 128,
    keeps_nan = 256, warp_wide = 512, relu = 1024
};

// The registers that every thread starts with. Each of the vectors has three.
enum Register {
    zero, sink, tid, ntid = tid + 3, ctaid = ntid + 3, nctaid = ctaid + 3, laneid = nctaid + 3,
    warpid, dynamic_smem_size, lanemask_lt, lanemask_eq, clock64, first_free
};

struct Operand {  // Its value is the register's plus the constant.
    int index = zero;
    u64 constant = 0;
    bool negated = false;
    std::vector<Operand> parts;  // Of `{a, b}`, `(a, b)` or `a|b`.
};

struct Instruction {
    Opcode opcode;
    Type type, source;  // The first type that it names, and the last.
    Space space = generic;
    int flags = 0, rounding = 0, comparison = 0, line = 0;
    std::string name;
    Operand guard{zero, 1};
    std::vector<Operand> operands;
    bool has(const char *suffix) const {
        return (name + ".").find("." + std::string(suffix) + ".") != std::string::npos;
    }
};

struct Variable {
    Space space;
    u64 address, size;
};

struct Module;
struct Function {
    Module *module;
    int start = 0, registers = first_free, max_threads = 1024;
    u64 local_bytes = 0, parameter_bytes = 0, shared_bytes = 0, dynamic_allowance = 48 << 10;
    std::vector<Variable> parameters, results;
    std::map<std::string, u64> shared_addresses;
};

struct Module {
    std::vector<Instruction> code;
    std::map<std::string, Function> functions;
    std::vector<Function *> callees;
    std::vector<std::pair<void *, u64>> memory;
};

// What a real GPU would report, with the driver's status for it.
struct Fault : std::runtime_error {
    int status;
    Fault(int status, const std::string &text) : runtime_error(text), status(status) {}
};
