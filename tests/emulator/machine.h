// Runs a grid, one block at a time and one thread at a time, as PTX's memory model allows.
// It refuses more than a GPU does: every access must lie in an allocation, and no wait may hang.
#pragma once
#include <chrono>
#include <deque>

#include "arithmetic.h"
#include "matrices.h"
#include "parser.h"

using Allocations = std::map<u64, u64>;  // Each start, by its end.
constexpr u64 shared_window = 1ull << 56, local_window = 2ull << 56, garbage = 0xDEADBEEFDEADBEEF;

struct Launch {
    Function *function;
    u32 grid[3], block[3], dynamic_bytes;
    std::vector<char> parameters;
};

struct Thread {
    enum { ready, at_barrier, in_warp, done } state;
    int next;
    bool carry;
    u64 *registers;
    char *memory;
    std::vector<int> calls;
    // Asynchronous work in groups, of which the last is open. Lane 0 holds its warp's products.
    std::deque<std::vector<std::pair<char *, std::string>>> copies{1};
    std::deque<Reads> products{1};
    u64 get(const Operand &operand) const {
        u64 value = registers[operand.index] + operand.constant;
        return operand.negated ? !(value & 1) : value;
    }
    void set(const Operand &operand, u64 value) { registers[operand.index] = value; }
};

class Machine {
    Launch &launch;
    Function &function;
    const std::vector<Instruction> &code;
    const Allocations &allocations;
    std::vector<Thread> threads;
    std::vector<u64> registers;
    std::vector<char> local_memory, shared_memory;
    u64 recent_start = 0, recent_end = 0;
    static constexpr int time_slice = 20000;

public:
    Machine(Launch &launch, const Allocations &allocations)
        : launch(launch), function(*launch.function), code(function.module->code),
          allocations(allocations), threads(launch.block[0] * launch.block[1] * launch.block[2]),
          registers(threads.size() * function.registers, garbage),
          local_memory(threads.size() * function.local_bytes, '\xAB'),
          shared_memory(dynamic_shared_start + launch.dynamic_bytes) {}

    void run() {
        u64 count = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
        for (u64 number = 0; number < count; number++) start(number), run_block(number % 2);
    }

private:
    void start(u64 number) {
        memset(shared_memory.data(), 0xFB, function.shared_bytes);
        memset(shared_memory.data() + dynamic_shared_start, 0xFB, launch.dynamic_bytes);
        for (u32 k = 0; k < threads.size(); k++) {
            u64 *own = &registers[u64(k) * function.registers];
            threads[k] = {Thread::ready, function.start, false, own,
                          local_memory.data() + k * function.local_bytes};
            for (u64 axis = 0, thread = k, block = number; axis < 3; axis++) {
                own[ntid + axis] = launch.block[axis], own[nctaid + axis] = launch.grid[axis];
                own[tid + axis] = thread % launch.block[axis], thread /= launch.block[axis];
                own[ctaid + axis] = block % launch.grid[axis], block /= launch.grid[axis];
            }
            own[zero] = 0, own[laneid] = k % 32, own[warpid] = k / 32;
            own[lanemask_eq] = 1u << k % 32, own[lanemask_lt] = own[lanemask_eq] - 1;
            own[dynamic_smem_size] = launch.dynamic_bytes;
        }
    }

    // Every other block runs backwards, so that a missing barrier shows.
    void run_block(bool backwards) {
        int size = threads.size(), warps = (size + 31) / 32;
        for (;;) {
            for (int k = 0; k < warps; k++) {
                int first = 32 * (backwards ? warps - 1 - k : k), count = std::min(32, size - first);
                for (int turn = 0; turn < 64; turn++) {
                    for (int lane = 0; lane < count; lane++)
                        advance(threads[first + (backwards ? count - 1 - lane : lane)]);
                    if (!meet(&threads[first], count)) break;
                }
            }
            int counts[4] = {};
            for (Thread &thread : threads) counts[thread.state]++;
            if (counts[Thread::done] == size) return;
            if (counts[Thread::ready]) continue;
            if (counts[Thread::in_warp]) throw Fault(702, "a warp waits for lanes that never come");
            pass_barrier();
        }
    }

    void pass_barrier() {
        int first = 0;
        for (Thread &thread : threads) {
            if (thread.state != Thread::at_barrier) continue;
            first = first ? first : thread.next;
            if (thread.next != first && code[first - 1].opcode == op_bar)
                throw Fault(702, "threads wait at different aligned barriers");
            thread.state = Thread::ready;
        }
    }

    char *reach(Thread &thread, Space space, u64 address, u64 size) {
        if (address % size) throw Fault(716, "a misaligned access");
        if (space == generic) {
            space = address >> 56 == 1 ? shared : address >> 56 == 2 ? local : global;
            if (space != global) address = low_bits(address, 56);
        }
        if (space == global) {
            if (address < recent_start || address + size > recent_end) {
                auto found = allocations.upper_bound(address);
                if (found == allocations.end() || found->second > address || address + size > found->first)
                    throw Fault(700, "an access outside every allocation");
                recent_end = found->first, recent_start = found->second;
            }
            return (char *)address;
        }
        u64 start = u32(address), end = start + size;
        if (space == parameter && end <= function.parameter_bytes) return &launch.parameters[start];
        if (space == local && end <= function.local_bytes) return thread.memory + start;
        bool is_dynamic = start >= dynamic_shared_start && end <= shared_memory.size();
        if (space == shared && (end <= function.shared_bytes || is_dynamic)) return &shared_memory[start];
        throw Fault(700, "an access outside shared or local memory");
    }

    void advance(Thread &thread) {
        try {
            for (int left = time_slice; left && thread.state == Thread::ready; left--) {
                const Instruction &in = code[thread.next++];
                if (thread.get(in.guard) & 1) execute(thread, in);
            }
        } catch (Fault &fault) {
            const Instruction &in = code[thread.next - 1];
            std::string place = ", at " + in.name + " on PTX line " + std::to_string(in.line);
            throw Fault(fault.status, fault.what() + place);
        }
    }

    void execute(Thread &thread, const Instruction &in) {
        const Operand *at = in.operands.data();
        switch (in.opcode) {
        case op_bra: thread.next = at[0].constant; return;
        case op_brx: thread.next = in.operands.at(1 + u32(thread.get(at[0]))).constant; return;
        case op_call: return call(thread, in);
        case op_ret: return leave(thread);
        case op_exit: thread.state = Thread::done; return;
        case op_trap: throw Fault(719, "a trap");
        case op_membar: case op_fence: case op_nanosleep: case op_prefetch: return;
        case op_bar: case op_barrier:
            if (in.operands.size() > 1) unsupported(in);
            thread.state = in.flags & warp_wide ? Thread::in_warp : Thread::at_barrier;
            return;
        case op_shfl: case op_vote: case op_match: case op_redux: case op_mma: case op_ldmatrix:
            thread.state = Thread::in_warp;
            return;
        case op_cp: return copy(thread, in);
        case op_wgmma: return product(thread, in);
        case op_activemask: thread.state = Thread::in_warp; return;
        case op_ld: case op_ldu: case op_st: return access(thread, in);
        case op_atom: case op_red: return atomic(thread, in);
        case op_mov: return move(thread, in);
        case op_cvt: return convert(thread, in);
        case op_cvta: {
            u64 window = in.space == shared ? shared_window : in.space == local ? local_window : 0;
            return thread.set(at[0], thread.get(at[1]) ^ window);
        }
        case op_selp: return thread.set(at[0], thread.get(at[thread.get(at[3]) & 1 ? 1 : 2]));
        case op_setp: case op_set: {
            bool holds = compared(in, thread.get(at[1]), thread.get(at[2]));
            if (in.operands.size() > 3 || !at[0].parts.empty()) unsupported(in);
            u64 truth = in.opcode == op_setp ? 1 : in.type.kind == 'f' ? encoded(1., in.type) : ~0u;
            return thread.set(at[0], holds * truth);
        }
        case op_testp: {
            if (!in.has("finite")) unsupported(in);
            return thread.set(at[0], std::isfinite(decoded(thread.get(at[1]), in.type)));
        }
        default:
            u64 given[4] = {};
            for (size_t k = 1; k < in.operands.size(); k++) given[k - 1] = thread.get(at[k]);
            thread.set(at[0], computed(thread, in, in.opcode, given));
        }
    }

    u64 computed(Thread &thread, const Instruction &in, Opcode opcode, const u64 *given) {
        return in.type.kind == 'f' ? float_result(in, opcode, given[0], given[1], given[2])
                                   : integer_result(in, opcode, given, thread.carry);
    }

    void call(Thread &thread, const Instruction &in) {
        Function &callee = *function.module->callees[in.operands[1].constant];
        for (size_t k = 0; k < callee.parameters.size(); k++)
            memcpy(thread.memory + callee.parameters[k].address,
                   thread.memory + in.operands[2].parts[k].constant, callee.parameters[k].size);
        thread.calls.push_back(thread.next);
        thread.next = callee.start;
    }

    void leave(Thread &thread) {
        if (thread.calls.empty()) { thread.state = Thread::done; return; }
        thread.next = thread.calls.back(), thread.calls.pop_back();
        auto &operands = code[thread.next - 1].operands;
        for (Variable &result : function.module->callees[operands[1].constant]->results)
            memcpy(thread.memory + operands[0].parts[0].constant, thread.memory + result.address, result.size);
    }

    void access(Thread &thread, const Instruction &in) {
        bool stores = in.opcode == op_st;
        const Operand &data = in.operands[stores], *parts = data.parts.empty() ? &data : &data.parts[0];
        size_t count = std::max<size_t>(data.parts.size(), 1), size = in.type.bytes();
        char *place = reach(thread, in.space, thread.get(in.operands[!stores]), count * size);
        for (size_t k = 0; k < count; k++, place += size) {
            u64 value = thread.get(parts[k]);
            if (stores) memcpy(place, &value, size);
            else memcpy(&value, place, size), thread.set(parts[k], extended(value, in.type));
        }
    }

    // Its target is spoilt at once, and gets the data as late as it may.
    void copy(Thread &thread, const Instruction &in) {
        const Operand *at = in.operands.data();
        if (in.has("commit_group")) return thread.copies.push_back({});
        if (in.has("wait_group")) {
            for (; thread.copies.size() - 1 > at[0].constant; thread.copies.pop_front())
                for (auto &[target, data] : thread.copies.front()) data.copy(target, data.size());
            return;
        }
        if (in.operands.size() != 4) unsupported(in);
        u32 size = at[2].constant, read = thread.get(at[3]);
        std::string data = read ? std::string(reach(thread, global, thread.get(at[1]), size), read) : "";
        char *target = (char *)memset(reach(thread, shared, thread.get(at[0]), size), 0xFF, size);
        data.resize(size), thread.copies.back().push_back({target, data});
    }

    void product(Thread &thread, const Instruction &in) {
        if (in.has("mma_async")) thread.state = Thread::in_warp;
        else if (in.has("commit_group")) thread.products.push_back({});
        else if (in.has("wait_group"))
            for (; thread.products.size() - 1 > in.operands[0].constant; thread.products.pop_front())
                for (auto &[place, seen] : thread.products.front())
                    if (memcmp(place, &seen, sizeof seen)) throw Fault(715, "a factor changed while in use");
    }

    void multiply(Thread *lanes, u32 members, const Instruction &in) {
        if (~members) throw Fault(715, in.name + " by part of a warp");
        Warp warp(lanes, in, [&](u64 address, u64 size) { return reach(*lanes, shared, address, size); });
        if (in.opcode == op_ldmatrix) warp.ldmatrix();
        else if (in.opcode == op_mma) warp.mma();
        else warp.wgmma(lanes->registers[warpid] % 4 * 16, lanes->products.back());
        for (int lane = 0; lane < 32; lane++) lanes[lane].state = Thread::ready;
    }

    void atomic(Thread &thread, const Instruction &in) {
        const Operand *at = &in.operands[in.opcode == op_atom];
        if (!at[1].parts.empty()) unsupported(in);
        char *place = reach(thread, in.space, thread.get(at[0]), in.type.bytes());
        u64 given[4] = {0, extended(thread.get(at[1]), in.type)}, &old = given[0], value = given[1];
        memcpy(&old, place, in.type.bytes());
        if (in.has("cas")) value = old == value ? thread.get(at[2]) : old;
        else if (in.has("inc")) value = old >= value ? 0 : old + 1;
        else if (in.has("dec")) value = !old || old > value ? value : old - 1;
        else if (!in.has("exch")) value = computed(thread, in, operation_of(in), given);
        memcpy(place, &value, in.type.bytes());
        if (in.opcode == op_atom) thread.set(in.operands[0], old);
    }

    static Opcode operation_of(const Instruction &in) {
        static const std::pair<const char *, Opcode> all[] = {
            {"add", op_add}, {"min", op_min}, {"max", op_max}, {"and", op_and}, {"or", op_or}, {"xor", op_xor}};
        for (auto [name, opcode] : all) if (in.has(name)) return opcode;
        unsupported(in);
    }

    void move(Thread &thread, const Instruction &in) {
        const Operand &to = in.operands[0], &from = in.operands[1];
        if (from.index == clock64)
            thread.registers[clock64] = std::chrono::steady_clock::now().time_since_epoch().count();
        u64 value = thread.get(from);
        int width = in.type.bits / std::max({to.parts.size(), from.parts.size(), size_t(1)}), shift = 0;
        for (auto &part : from.parts) value |= low_bits(thread.get(part), width) << shift, shift += width;
        if (to.parts.empty()) return thread.set(to, extended(value, in.type));
        for (auto &part : to.parts) thread.set(part, low_bits(value, width)), value >>= width;
    }

    void convert(Thread &thread, const Instruction &in) {
        u64 first = thread.get(in.operands[1]);
        if (in.type.count == 1) return thread.set(in.operands[0], converted(in, first));
        bool is_packed = in.source.count == 2;
        u64 upper = is_packed ? first >> in.source.bits : first;
        u64 lower = is_packed ? first : thread.get(in.operands[2]);
        thread.set(in.operands[0], converted(in, upper) << in.type.bits | converted(in, lower));
    }

    // Carries out the warp operations whose lanes have all come, and says whether there was one.
    bool meet(Thread *lanes, int count) {
        bool any = false;
        for (int lane = 0; lane < count; lane++) {
            if (lanes[lane].state != Thread::in_warp) continue;
            const Instruction &in = code[lanes[lane].next - 1];
            if (in.opcode == op_activemask) {  // The lanes that happen to be here together.
                u32 here = 0;
                for (int k = 0; k < count; k++)
                    here |= u32(lanes[k].state == Thread::in_warp && lanes[k].next == lanes[lane].next) << k;
                for (int k = 0; k < count; k++)
                    if (here >> k & 1) lanes[k].set(in.operands[0], here), lanes[k].state = Thread::ready;
                any = true;
                continue;
            }
            bool is_whole = in.opcode == op_mma || in.opcode == op_ldmatrix || in.opcode == op_wgmma;
            u32 named = is_whole ? ~0u : lanes[lane].get(in.operands.back()), members = 0;
            if (!(named >> lane & 1)) throw Fault(715, in.name + " by a lane that its mask lacks");
            bool is_complete = true;
            for (int k = 0; k < count && is_complete; k++) {
                if (!(named >> k & 1) || lanes[k].state == Thread::done) continue;
                is_complete = lanes[k].state == Thread::in_warp && code[lanes[k].next - 1].name == in.name;
                members |= 1u << k;
            }
            if (is_complete) is_whole ? multiply(lanes, members, in) : exchange(lanes, members, in), any = true;
        }
        return any;
    }

    void exchange(Thread *lanes, u32 members, const Instruction &in) {
        auto operand = [&](int lane, int k) { return lanes[lane].get(code[lanes[lane].next - 1].operands[k]); };
        u64 values[32];
        u32 votes = 0;
        for (int k = 0; k < 32; k++) {
            values[k] = members >> k & 1 && in.operands.size() > 1 ? extended(operand(k, 1), in.type) : garbage;
            votes |= (values[k] & members >> k & 1) << k;
        }
        for (int lane = 0; lane < 32; lane++) {
            if (!(members >> lane & 1)) continue;
            Thread &thread = lanes[lane];
            const Operand &result = code[thread.next - 1].operands[0];
            thread.state = Thread::ready;
            if (in.opcode == op_shfl) {
                int source = shuffled(in, lane, operand(lane, 2) & 31, operand(lane, 3));
                thread.set(result, values[source < 0 ? lane : source]);
                if (!result.parts.empty()) thread.set(result.parts[1], source >= 0);
            } else if (in.opcode == op_vote) {
                bool all = votes == members;
                thread.set(result, in.has("ballot") ? votes : in.has("any") ? votes > 0 : all || (in.has("uni") && !votes));
            } else if (in.opcode == op_match && in.has("any")) {
                u32 same = 0;
                for (int k = 0; k < 32; k++) same |= u32(values[k] == values[lane]) << k;
                thread.set(result, same & members);
            } else if (in.opcode == op_redux) {
                u64 given[4] = {values[lane]};
                for (int k = 0; k < 32; k++)
                    if (k != lane && members >> k & 1)
                        given[1] = values[k], given[0] = computed(thread, in, operation_of(in), given);
                thread.set(result, given[0]);
            } else if (!(in.flags & warp_wide)) unsupported(in);
        }
    }

    // The lane that a shuffle reads, or -1 if that is out of range.
    static int shuffled(const Instruction &in, int lane, int given, u32 control) {
        int segment = control >> 8 & 31, first = lane & segment, last = first | (control & 31 & ~segment);
        switch (in.name[10]) {  // As in shfl.sync.up
        case 'u': return lane - given >= last ? lane - given : -1;
        case 'd': given += lane; break;
        case 'b': given ^= lane; break;
        default: given = first | (given & ~segment);
        }
        return given <= last ? given : -1;
    }
};
