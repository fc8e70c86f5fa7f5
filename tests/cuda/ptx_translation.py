"""Translate a PTX kernel into a host function that runs one thread until it must wait.

    status = step(registers, machine)

`registers` are the thread's own 64-bit slots, and `machine` is the state in `ptx_machine`. Every access to memory goes
through that module's checker. Only the instructions that densa's kernels compile to are known; any other is an error.
"""

import re

from llvmlite import binding, ir

# Slots of a thread.
RESUME, VOTE, THREAD, OFFERED, SOURCE_LANE, RECEIVED, N_FIXED_SLOTS = range(7)
# Words of the machine that instructions read.
BLOCK, N_BLOCKS, CLOCK, SHARED, VOTED, PARAMETERS = range(6)
ENDED, AT_BARRIER, AT_WARP, SPINNING, TRAPPED = range(5)
READ, WRITE, ATOMIC, RELEASE, ACQUIRE = range(5)

I1, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
TYPES = {"pred": I1, "f32": ir.FloatType(), "f64": ir.DoubleType()}
TYPES |= {f"{kind}{bits}": ir.IntType(bits) for kind in "bsu" for bits in (8, 16, 32, 64)}
SPECIAL = {"%ctaid.x": BLOCK, "%nctaid.x": N_BLOCKS, "%globaltimer": CLOCK}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
REGISTER = re.compile(r"%[a-z]+\d+|\b(?:param|retval)\d\b")


def statements(ptx):
    """The labels and instructions of the entry, as (guard, name's parts, operands)."""
    body = ptx[ptx.index(".entry") :]
    body = re.sub(r"//.*", "", body[body.index("{") + 1 : body.index("\n}\n") if "\n}\n" in body else -1])
    body = re.sub(r"(?m)^\s*[{}]\s*$", "", body)
    for text in re.sub(r"(\$\w+):", r"label \1;", body).split(";"):
        if found := re.fullmatch(r"(?:@(\S+)\s+)?([a-z][\w.]*)\s*(.*)", text.strip(), re.S):
            yield found[1], found[2].split("."), re.findall(r"[{(][^})]*[})]|[^,\s]+", found[3])


def constant_tables(ptx):
    found = re.findall(r"\.global \.align \d+ \.b8 (\w+)\[(\d+)\] = \{([^}]*)\}", ptx)
    return {name: bytes(map(int, values.split(","))).ljust(int(size), b"\0") for name, size, values in found}


def _ends_block(name):
    return name[0] in ("label", "bra", "bar", "shfl", "ret") or "acquire" in name


class Translation:
    """`tables` gives the address of each constant table, and `check` that of the checker."""

    def __init__(self, ptx, tables, check):
        self.tables, self.program = tables, list(statements(ptx))
        module = ir.Module()
        self.function = ir.Function(module, ir.FunctionType(I64, [I64.as_pointer()] * 2), "step")
        self.b = ir.IRBuilder(self.function.append_basic_block())
        self.check = ir.Function(module, ir.FunctionType(I64, [I64.as_pointer(), I64, I64, I64, I64]), "densa_check")
        binding.add_symbol(self.check.name, check)
        self.slots, self.values, self.labels = self._place_registers(), {}, {}
        start = self.function.append_basic_block()
        self.resume = self.b.switch(self.b.load(self.slot(RESUME)), start)
        self.b.position_at_end(start)
        for number, (guard, name, operands) in enumerate(self.program):
            assert guard is None or name[0] == "bra", f"a guard on {name}"
            self.number, self.guard, self.name, self.kind = number, guard, name, name[-1]
            getattr(self, f"op_{name[0]}", self.arithmetic)(*operands)
        self.b.unreachable()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        self.engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self.engine.finalize_object()
        self.address, self.n_slots = self.engine.get_function_address("step"), N_FIXED_SLOTS + len(self.slots)

    def _place_registers(self):
        """A slot for each register that is read outside the straight run of instructions that wrote it."""
        slots, written = {}, set()
        for guard, name, operands in self.program:
            has_result = name[0] not in ("st", "red", "bra", "prefetch") or name[1:2] == ["param"]
            results = REGISTER.findall(operands[0]) if operands and has_result else []
            if "acquire" in name:
                written = set()
            for register in REGISTER.findall(" ".join([guard or "", *operands[has_result:]])):
                if register not in written:
                    slots.setdefault(register, N_FIXED_SLOTS + len(slots))
            written = set(results) if _ends_block(name) else written | set(results)
        return slots

    # Operands. A register is held as 64 bits, whatever its type.

    def slot(self, number, argument=0):
        return self.b.gep(self.function.args[argument], [I64(number)])

    def machine(self, word):
        return self.b.load(self.slot(word, 1))

    def get(self, text, kind=None):
        kind = TYPES[kind or self.kind]
        if text in self.values:
            bits = self.values[text]
        elif text in self.slots or text == "%tid.x":
            bits = self.b.load(self.slot(self.slots.get(text, THREAD)))
        elif text in SPECIAL:
            bits = self.machine(SPECIAL[text])
        elif text == "shared_memory" or text in self.tables:
            bits = I64(self.tables.get(text, 0))
        else:
            bits = I64(int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0))
        if isinstance(kind, ir.IntType):
            return self.b.trunc(bits, kind)
        return self.b.bitcast(self.b.trunc(bits, I32 if kind == ir.FloatType() else I64), kind)

    def put(self, text, value, *, signed=False):
        if not isinstance(value.type, ir.IntType):
            value = self.b.bitcast(value, I32 if value.type == ir.FloatType() else I64)
        self.values[text] = (self.b.sext if signed else self.b.zext)(value, I64)
        if text in self.slots:
            self.b.store(self.values[text], self.slot(self.slots[text]))

    def pointer(self, text, access, count=1):
        base, _, offset = text.strip("[]").partition("+")
        address = self.b.add(self.get(base, "u64"), I64(int(offset or 0)))
        if "shared" in self.name:
            address = self.b.add(self.b.and_(address, I64(2**32 - 1)), self.machine(SHARED))
        size = I64(count * int(self.kind[1:]) // 8)
        address = self.b.call(self.check, [self.function.args[1], address, size, I64(access), I64(self.number)])
        return self.b.inttoptr(address, TYPES[self.kind].as_pointer())

    def intrinsic(self, name, *values):
        kind = values[0].type
        declared = self.b.module.declare_intrinsic(f"llvm.{name}", [kind], ir.FunctionType(kind, [kind] * len(values)))
        return self.b.call(declared, values)

    # Control.

    def label(self, name):
        return self.labels.get(name) or self.labels.setdefault(name, self.function.append_basic_block())

    def go_on_in(self, block):
        self.b.position_at_end(block)
        self.values = {}

    def pause(self, status):
        self.b.store(I64(self.number + 1), self.slot(RESUME))
        self.b.ret(I64(status))
        self.go_on_in(self.function.append_basic_block())
        self.resume.add_case(I64(self.number + 1), self.b.block)

    def op_label(self, name):
        self.b.branch(self.label(name))
        self.go_on_in(self.label(name))

    def op_bra(self, name):
        following = self.function.append_basic_block()
        if self.guard is None:
            self.b.branch(self.label(name))
        else:
            targets = (self.label(name), following)
            self.b.cbranch(self.get(self.guard.lstrip("!"), "pred"), *targets[:: -1 if self.guard[0] == "!" else 1])
        self.go_on_in(following)

    def op_ret(self):
        self.pause(ENDED)

    def op_shfl(self, targets, value, lane, clamp, mask):
        assert self.name[1:3] == ["sync", "idx"]
        self.b.store(self.b.zext(self.get(value), I64), self.slot(OFFERED))
        self.b.store(self.b.zext(self.get(lane), I64), self.slot(SOURCE_LANE))
        self.pause(AT_WARP)
        self.put(targets.partition("|")[0], self.b.load(self.slot(RECEIVED)))

    def op_bar(self, *operands):
        if self.name[1] == "warp":
            self.pause(AT_WARP)
            return
        is_vote = self.name[1:3] == ["red", "or"]
        assert is_vote or self.name[1] == "sync"
        self.b.store(self.b.zext(self.get(operands[2]), I64) if is_vote else I64(0), self.slot(VOTE))
        self.pause(AT_BARRIER)
        if is_vote:
            self.put(operands[0], self.machine(VOTED))

    def op_call(self, result, function, arguments):
        """libdevice's two subroutines. The one that reduces huge angles must never be reached."""
        if function == "__internal_accurate_pow":
            self.put("retval0", self.intrinsic("pow", self.get("param0", "f64"), self.get("param1", "f64")))
        else:
            with self.b.if_then(I1(1)):
                self.b.ret(I64(TRAPPED))
            self.put("retval0", I64(0))

    # Memory.

    def op_ld(self, targets, place):
        if "param" in self.name:
            name = place.strip("[]").partition("+")[0]
            is_own = name.startswith("retval")
            self.put(targets, self.get(name, "u64") if is_own else self.machine(PARAMETERS + int(name.split("_")[-1])))
            return
        if "acquire" in self.name:
            self.pause(SPINNING)
        targets = re.findall(r"[%\w]+", targets)
        pointer = self.pointer(place, ACQUIRE if "acquire" in self.name else READ, len(targets))
        for i, target in enumerate(targets):
            self.put(target, self.b.load(self.b.gep(pointer, [I64(i)])), signed=self.kind[0] == "s")

    def op_st(self, place, sources):
        if "param" in self.name:
            self.put(REGISTER.findall(place)[0], self.get(sources))
            return
        sources = re.findall(r"[-%\w]+", sources)
        pointer = self.pointer(place, WRITE, len(sources))
        for i, source in enumerate(sources):
            self.b.store(self.get(source), self.b.gep(pointer, [I64(i)]))

    def op_atom(self, target, place, value):
        operation = {"add": "add", "exch": "xchg", "max": "max"}[self.name[-2]]
        pointer = self.pointer(place, RELEASE if "release" in self.name else ATOMIC)
        self.put(target, self.b.atomic_rmw(operation, pointer, self.get(value), "monotonic"))

    def op_red(self, place, value):
        self.op_atom("_", place, value)

    def op_prefetch(self, place):
        pass

    def op_cvta(self, target, source):
        assert self.name[1:-1] in (["shared"], ["global"], ["to", "global"])
        self.put(target, self.b.add(self.get(source), self.machine(SHARED) if "shared" in self.name else I64(0)))

    # Arithmetic.

    def op_mov(self, target, source):
        if target[0] == "{":
            for i, half in enumerate(re.findall(r"[%\w]+", target)):
                self.put(half, self.b.trunc(self.b.lshr(self.get(source), I64(32 * i)), I32))
        elif source[0] == "{":
            low, high = (self.b.zext(self.get(half, "b32"), I64) for half in re.findall(r"[-%\w]+", source))
            self.put(target, self.b.or_(low, self.b.shl(high, I64(32))))
        else:
            self.put(target, self.get(source))

    def op_selp(self, target, yes, no, condition):
        self.put(target, self.b.select(self.get(condition, "pred"), self.get(yes), self.get(no)))

    def op_setp(self, target, left, right):
        test = self.name[1]
        if self.kind[0] == "f":
            compare = self.b.fcmp_unordered if test.endswith("u") else self.b.fcmp_ordered
        else:
            compare = self.b.icmp_signed if self.kind[0] == "s" else self.b.icmp_unsigned
        self.put(target, compare(COMPARISONS[test.removesuffix("u")], self.get(left), self.get(right)))

    def op_cvt(self, target, source):
        b, (new, old), value = self.b, self.name[-2:], self.get(source)
        for mode, rounding in (("rni", "rint"), ("rzi", "trunc")):
            value = self.intrinsic(rounding, value) if mode in self.name else value
        grows = int(new[1:]) > int(old[1:])
        if old[0] == "f":
            convert = {"f": b.fpext if grows else b.fptrunc, "s": b.fptosi}[new[0]]
        elif new[0] == "f":
            convert = b.sitofp if old[0] == "s" else b.uitofp
        else:
            convert = b.trunc if not grows else b.sext if old[0] == "s" else b.zext
        self.put(target, convert(value, TYPES[new]))

    def arithmetic(self, target, *operands):
        if self.name[0] in ("shl", "shr"):
            self.put(target, self.shifted(self.get(operands[0]), self.get(operands[1], "u32")))
        else:
            self.put(target, (self.real if self.kind[0] == "f" else self.integer)(*map(self.get, operands)))

    def shifted(self, value, count):
        b, kind, count = self.b, value.type, self.b.zext(count, value.type)
        is_all = b.icmp_unsigned(">=", count, kind(kind.width))
        if self.name[0] == "shr" and self.kind[0] == "s":
            return b.ashr(value, b.select(is_all, kind(kind.width - 1), count))
        return b.select(is_all, kind(0), (b.shl if self.name[0] == "shl" else b.lshr)(value, count))

    def real(self, *values):
        operation = self.name[0]
        if operation in ("fma", "sqrt", "abs"):
            return self.intrinsic(operation.replace("abs", "fabs"), *values)
        if operation == "rcp":
            return self.b.fdiv(values[0].type(1), *values)
        return getattr(self.b, f"f{operation}")(*values)

    def integer(self, *values):
        b, operation, signed, kind = self.b, self.name[0], self.kind[0] == "s", values[0].type
        assert "cc" not in self.name
        if operation == "bfi":
            part, whole, start, length = values
            mask = b.shl(b.sub(b.shl(kind(1), length), kind(1)), start)
            return b.or_(b.and_(whole, b.not_(mask)), b.and_(b.shl(part, start), mask))
        if operation in ("min", "max"):
            return self.intrinsic(("s" if signed else "u") + operation, *values)
        if operation in ("mul", "mad"):
            twice = kind if self.name[1] == "lo" else ir.IntType(2 * kind.width)
            product = b.mul(*((b.sext if signed else b.zext)(value, twice) for value in values[:2]))
            product = b.trunc(b.lshr(product, twice(kind.width)), kind) if self.name[1] == "hi" else product
            return b.add(product, values[2]) if operation == "mad" else product
        if operation in ("div", "rem"):
            return getattr(b, ("s" if signed else "u") + operation)(*values)
        return getattr(b, {"and": "and_", "or": "or_", "not": "not_"}.get(operation, operation))(*values)
