// Reads the PTX that libNVVM writes. Functions may not recurse, so each has fixed registers.
#pragma once
#include <cfenv>
#include <cstring>

#include "program.h"

constexpr u64 dynamic_shared_start = 48 << 10;  // Static arrays lie below.

class Parser {
    struct Token { std::string text; int line; };
    struct Scope {
        std::map<std::string, int> registers;
        std::map<std::string, Variable> variables;
    };
    Module &module;
    std::vector<Token> tokens;
    size_t at = 0;
    std::vector<Scope> scopes{1};
    std::vector<int> blocks;  // Numbers of the open braces, which limit labels.
    std::map<std::pair<int, std::string>, int> labels;
    struct Jump { size_t instruction; std::vector<int> blocks; std::vector<std::string> labels; };
    std::vector<Jump> jumps;
    std::map<std::string, std::vector<std::string>> tables;
    Function *function = nullptr, helpers{};
    int braces = 0;
    bool is_entry = false;

public:
    Parser(Module &module, const char *text) : module(module) {
        split(text);
        const char *vectors[] = {"%tid.", "%ntid.", "%ctaid.", "%nctaid."};
        auto &known = scopes[0].registers;
        for (int k = 0; k < 12; k++) known[vectors[k / 3] + std::string(1, "xyz"[k % 3])] = tid + k;
        known.insert({{"_", sink}, {"%laneid", laneid}, {"%warpid", warpid}, {"%clock64", clock64},
                      {"%dynamic_smem_size", dynamic_smem_size}, {"%lanemask_lt", lanemask_lt},
                      {"%lanemask_eq", lanemask_eq}});
        // Entries come second, so that their registers and memory lie above all the helpers'.
        for (bool entries : {false, true})
            for (at = 0; at < tokens.size();) item(entries);
    }

private:
    void split(const char *text) {
        auto in_word = [](char c) { return isalnum(c) || (c && strchr("_.$%", c)); };
        for (int line = 1; *text;) {
            const char *start = text;
            if (isspace(*text)) { line += *text++ == '\n'; continue; }
            if (!strncmp(text, "//", 2) || !strncmp(text, ".loc\t", 5) || !strncmp(text, ".loc ", 5)
                || !strncmp(text, ".file", 5) || !strncmp(text, ".pragma", 7)) {
                text += strcspn(text, "\n");
                continue;
            }
            while (in_word(*text) || !strncmp(text, "::", 2)) text += 1 + (*text == ':');
            text += text == start;
            tokens.push_back({{start, text}, line});
        }
    }
    const std::string &peek() { return tokens.at(at).text; }
    std::string next() { return tokens.at(at++).text; }
    bool take(const char *text) { return peek() == text && ++at; }
    [[noreturn]] void fail(const std::string &what) {
        throw Fault(218, "PTX line " + std::to_string(tokens[at - 1].line) + ": " + what);
    }
    void skip_braces() {
        while (!take("{")) if (next() == ";") return;
        for (int depth = 1; depth; at++) depth += (peek() == "{") - (peek() == "}");
    }

    static Type type_of(const std::string &name) {
        static const std::map<std::string, Type> types = [] {
            std::map<std::string, Type> all{
                {"pred", {'b', 1}}, {"f16", {'f', 16, 5}}, {"bf16", {'f', 16, 8}},
                {"f32", {'f', 32, 8}}, {"f64", {'f', 64, 11}}, {"f16x2", {'f', 16, 5, 2}},
                {"bf16x2", {'f', 16, 8, 2}}, {"e4m3x2", {'f', 8, 4, 2}}, {"e5m2x2", {'f', 8, 5, 2}}};
            for (char kind : {'b', 'u', 's'})
                for (int bits : {8, 16, 32, 64}) all[kind + std::to_string(bits)] = {kind, bits};
            return all;
        }();
        return types.count(name) ? types.at(name) : Type{};
    }

    u64 number() {
        bool is_negative = take("-");
        std::string text = next();
        if (!isdigit(text[0])) fail("no number or known name: " + text);
        bool is_float = text.size() > 2 && text[0] == '0' && strchr("fFdD", text[1]);
        if (!is_float && text.find('.') != std::string::npos) fail("a decimal float: " + text);
        u64 value = is_float ? strtoull(&text[2], 0, 16) : strtoull(&text[0], 0, 0);
        return is_negative ? -value : value;
    }

    void item(bool entries) {
        std::string word = next();
        if (word == ".version" || word == ".target" || word == ".address_size") at++;
        else if (word == ".section") skip_braces();
        else if (word == ".entry" || word == ".func")
            (word == ".entry") == entries ? definition(entries) : skip_braces();
        else if (word == ".global" || word == ".const" || word == ".shared") {
            if (entries) while (next() != ";");
            else variable(word), at++;
        } else if (word != ".visible" && word != ".extern" && word != ".weak") fail(word);
    }

    Variable variable(const std::string &kind) {
        u64 alignment = 0, element = 0;
        while (peek()[0] == '.') {
            std::string word = next();
            if (word == ".align") alignment = number();
            else if (Type type = type_of(word.substr(1)); type.kind) element = type.bytes();
        }
        std::string name = next();
        Variable made{global, 0, element};
        if (take("[")) made.size *= peek() == "]" ? 0 : number(), at++;
        alignment = alignment ? alignment : element;
        auto place = [&](u64 &end) {
            made.address = (end + alignment - 1) / alignment * alignment;
            end = made.address + made.size;
        };
        if (kind == ".shared") made.space = shared;  // It is placed in each function that uses it.
        else if (kind == ".param" && is_entry && blocks.empty())
            made.space = parameter, place(function->parameter_bytes);
        else if (kind == ".param" || kind == ".local") made.space = local, place(function->local_bytes);
        else {
            char *memory = (char *)memset(aligned_alloc(256, made.size + 256), 0, made.size);
            module.memory.push_back({memory, made.size});
            made.address = (u64)memory;
            if (take("="))
                for (; peek() != ";"; memory += element) {
                    take("{");
                    u64 value = number();
                    memcpy(memory, &value, element);
                    take(",") || take("}");
                }
        }
        return scopes.back().variables[name] = made;
    }

    std::vector<Variable> parameter_list() {
        std::vector<Variable> found;
        if (take("("))
            while (!take(")")) found.push_back(variable(next())), take(",");
        return found;
    }

    void definition(bool entry) {
        Function made = helpers;
        made.module = &module, made.start = module.code.size();
        function = &made, is_entry = entry;
        scopes.emplace_back();
        made.results = parameter_list();
        std::string name = next();
        made.parameters = parameter_list();
        while (peek() != "{" && peek() != ";")
            if (next() == ".maxntid")
                for (made.max_threads = number(); take(",");) made.max_threads *= number();
        if (!take(";")) {
            do statement(); while (!blocks.empty());
            module.code.push_back({op_ret});
        }
        for (Jump &jump : jumps) resolve(jump);
        jumps.clear(), scopes.pop_back();
        if (!entry) helpers.registers = made.registers, helpers.local_bytes = made.local_bytes;
        module.functions[name] = made;
    }

    void resolve(Jump &jump) {
        for (auto &name : jump.labels) {
            auto block = jump.blocks.rbegin();
            while (block != jump.blocks.rend() && !labels.count({*block, name})) block++;
            if (block == jump.blocks.rend()) fail("no label " + name);
            module.code[jump.instruction].operands.push_back({zero, (u64)labels[{*block, name}]});
        }
    }

    void statement() {
        std::string word = next();
        if (word == "{") scopes.emplace_back(), blocks.push_back(braces++);
        else if (word == "}") scopes.pop_back(), blocks.pop_back();
        else if (take(":")) {
            labels[{blocks.back(), word}] = module.code.size();
            if (take(".branchtargets"))
                do tables[word].push_back(next()); while (next() == ",");
        } else if (word.rfind(".reg", 0) == 0) registers();
        else if (word[0] == '.') variable(word), at++;
        else at--, instruction();
    }

    void registers() {
        while (peek()[0] == '.') at++;
        do {
            std::string name = next();
            if (!take("<")) { scopes.back().registers[name] = function->registers++; continue; }
            for (u64 k = 0, count = number(); k < count; k++)
                scopes.back().registers[name + std::to_string(k)] = function->registers++;
            at++;
        } while (next() == ",");
    }

    Operand named(Instruction &user) {
        for (auto scope = scopes.rbegin(); scope != scopes.rend(); scope++) {
            if (scope->registers.count(peek())) return {scope->registers[next()]};
            if (!scope->variables.count(peek())) continue;
            std::string name = next();
            Variable found = scope->variables[name];
            if (user.space == parameter) user.space = found.space;
            if (found.space != shared) return {zero, found.address};
            if (!found.size) return {zero, dynamic_shared_start};
            auto [place, is_new] = function->shared_addresses.insert({name, function->shared_bytes});
            if (is_new) function->shared_bytes += (found.size + 15) / 16 * 16;
            return {zero, place->second};
        }
        return {zero, number()};
    }

    Operand operand(Instruction &user) {
        Operand made;
        if (take("{") || take("(")) {
            while (!take("}") && !take(")")) made.parts.push_back(operand(user)), take(",");
            return made;
        }
        bool is_address = take("["), is_negated = take("!");
        made = named(user), made.negated = is_negated;
        if (take("+")) made.constant += number();
        if (take("|")) made.parts = {made, named(user)};
        at += is_address;
        return made;
    }

    void suffix(Instruction &made, const std::string &word) {
        static const std::map<std::string, int> flags{
            {"hi", hi}, {"wide", wide}, {"ftz", ftz}, {"sat", sat}, {"cc", cc}, {"approx", approx},
            {"satfinite", finite_only}, {"NaN", keeps_nan}, {"warp", warp_wide}, {"relu", relu}};
        static const std::map<std::string, int> roundings{
            {"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};
        static const std::map<std::string, int> comparisons{
            {"lt", 1}, {"eq", 2}, {"le", 3}, {"gt", 4}, {"ne", 5}, {"ge", 6}, {"num", 7}, {"nan", 8},
            {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}, {"lo", 1},
            {"ls", 3}, {"hi", 4}, {"hs", 6}};
        static const std::map<std::string, Space> spaces{
            {"global", global}, {"const", global}, {"shared", shared}, {"shared::cta", shared},
            {"local", local}, {"param", parameter}};
        if (Type type = type_of(word); type.kind) made.source = type;
        if (!made.type.kind) made.type = made.source;
        if (flags.count(word)) made.flags |= flags.at(word);
        if (comparisons.count(word)) made.comparison = comparisons.at(word);
        if (spaces.count(word)) made.space = spaces.at(word);
        if (roundings.count(word.substr(0, 2)) && (word.size() == 2 || word.substr(2) == "i"))
            made.rounding = roundings.at(word.substr(0, 2)), made.flags |= to_integer * (word.size() > 2);
    }

    void instruction() {
#define AS_ENTRY(name) {#name, op_##name},
        static const std::map<std::string, Opcode> opcodes{OPCODES(AS_ENTRY)};
        Instruction made{};
        if (take("@")) made.guard = operand(made);
        made.line = tokens[at].line, made.name = next();
        std::string name = made.name + ".";
        size_t dot = name.find('.');
        if (!opcodes.count(name.substr(0, dot))) fail("the emulator lacks " + made.name);
        made.opcode = opcodes.at(name.substr(0, dot));
        for (size_t end; (end = name.find('.', dot + 1)) != std::string::npos; dot = end)
            suffix(made, name.substr(dot + 1, end - dot - 1));
        if (made.opcode == op_bra) jumps.push_back({module.code.size(), blocks, {next()}});
        if (made.opcode == op_call && peek() != "(") made.operands.emplace_back();
        for (; !take(";"); take(",")) {
            if (made.opcode == op_brx && tables.count(peek()))
                jumps.push_back({module.code.size(), blocks, tables[next()]});
            else if (made.opcode == op_call && peek() != "(") {
                made.operands.push_back({zero, module.callees.size()});
                module.callees.push_back(&module.functions[next()]);
            } else made.operands.push_back(operand(made));
        }
        module.code.push_back(made);
    }
};
