"""Makes snapshots such as a framework's program gives, with blocks, margins and operators."""

import itertools

import numpy as np
from support.snapshot_format import Reader

MARGIN = 4096
TYPE_NAMES = {
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
}
HOST = {"file": "/home/ada/train.py", "line": 41, "function": "step", "text": "loss = model(batch)"}
FORWARD = {"file": "/home/ada/model.py", "line": 17, "function": "forward", "text": "y = a * b"}


def offset_of(view, storage):
    return view.ctypes.data - storage.ctypes.data


def tensor_record(view, address, argument, role, name=None):
    return {
        "name": name or argument,
        "argument": argument,
        "role": role,
        "address": hex(address),
        "type": TYPE_NAMES[view.dtype.name],
        "shape": list(view.shape),
        "strides": [stride // view.itemsize for stride in view.strides],
    }


def operator_record(number, name, tensors, **site):
    return {"type": "operator", "id": number, "operator": name, "tensors": tensors} | site


class Pool:
    """A segment of noise, in which kernels really run. Tensors are NumPy views of it."""

    def __init__(self, ptxstep, seed=0):
        self.ptxstep = ptxstep
        self.memory = np.random.default_rng(seed).uniform(1, 2, 32768).astype(np.float32)
        self.blocks = []
        self.next = 2 * MARGIN

    def allocate(self, values, gap=2 * MARGIN):
        """Returns a block with those values. The next begins at least `gap` bytes after it."""
        block = self.memory.view(np.uint8)[self.next : self.next + values.nbytes]
        self.blocks.append((self.next, self.next + values.nbytes))
        self.next = -(-(self.next + values.nbytes + gap) // 512) * 512
        block = block.view(values.dtype).reshape(values.shape)
        block[...] = values
        return block

    def pieces(self):
        """Each block and margin: its name, bounds, and range of the segment."""
        covered = 0
        ends = [begin for begin, _ in self.blocks[1:]] + [self.memory.nbytes]
        for number, ((begin, end), limit) in enumerate(zip(self.blocks, ends, strict=True)):
            yield f"buf{number}.before", "margin", max(covered, begin - MARGIN), begin
            yield f"buf{number}", "block", begin, end
            covered = min(limit, end + MARGIN)
            yield f"buf{number}.after", "margin", end, covered

    def record(self, snapshot, source, args, tensors, name="k", site=None, status=0, **shape):
        """Runs the kernel. A tensor is (view, argument, role[, name]). `args` may be views."""

        def argument(value):
            if isinstance(value, np.ndarray):
                return {"buffer": "pool", "offset": offset_of(value, self.memory) // 4}
            return value

        pool = {"pool": {"file": self.ptxstep.write("pool.npy", self.memory)}}
        spec = self.ptxstep.spec(source, buffers=pool, args=[*map(argument, args)], **shape)
        self.ptxstep("run", spec, "-o", snapshot, status=status)
        reader = Reader(self.ptxstep.folder / snapshot)
        (launch,), (outcome,) = reader.of_type("launch"), reader.of_type("outcome")
        start = self.carve(reader, launch, outcome)
        listed = [
            tensor_record(view, start + offset_of(view, self.memory), *rest)
            for view, *rest in tensors
        ]
        launch["operator"] = 7
        reader.records.insert(1, operator_record(7, name, listed, **(site or {})))
        reader.rewrite()
        return reader

    def carve(self, reader, launch, outcome):
        (pool,) = [buffer for buffer in launch["buffers"] if buffer["name"] == "pool"]
        launch["buffers"].remove(pool)
        start = int(pool["address"], 16)
        before = reader.blob(pool["contents"])
        changed = outcome.get("changed")
        after = reader.blob(changed.pop()["contents"]) if changed else before
        for name, bounds, begin, end in self.pieces():
            if begin == end:
                continue
            launch["buffers"].append(
                {"name": name, "address": hex(start + begin), "kind": "device", "bounds": bounds}
                | {"contents": reader.store(before[begin:end])}
            )
            if before[begin:end] != after[begin:end]:
                changed.append({"buffer": name, "contents": reader.store(after[begin:end])})
        return start


class Program:
    """A recording of operators whose results NumPy supplies. No kernel runs."""

    def __init__(self, ptxstep, name, start=0x7F0000000000):
        ptxstep("run", ptxstep.spec("__global__ void k() {}"), "-o", name)
        self.reader = Reader(ptxstep.folder / name)
        (origin,) = self.reader.of_type("origin")
        origin["command"] = "capture"
        code = {"type": "code", "name": "library", "binary": self.reader.store(b"machine code")}
        self.reader.records = [origin, code]
        self.addresses = itertools.count(start, 1 << 24)
        self.blocks = {}
        self.noise = np.random.default_rng(start)

    def block_of(self, view):
        """The storage, name and address of the array that owns the view's memory."""
        storage = view if view.base is None else view.base
        if id(storage) not in self.blocks:
            self.blocks[id(storage)] = (storage, f"buf{len(self.blocks)}", next(self.addresses))
        return self.blocks[id(storage)]

    def launch(self, kernel, operator, reads, writes=(), **keys):
        """`writes` are pairs of a view and its new values."""

        def contents(storage):
            return self.reader.store(storage.tobytes(order="A"))

        blocks = {self.block_of(view)[1]: self.block_of(view) for view in reads}
        written = {self.block_of(view)[1]: self.block_of(view) for view, _ in writes}
        buffers = [
            {"name": name, "address": hex(address), "kind": "device", "bounds": "block"}
            | {"contents": contents(storage)}
            for storage, name, address in (blocks | written).values()
        ]
        for view, values in writes:
            view[...] = values
        changed = [
            {"buffer": name, "contents": contents(block[0])} for name, block in written.items()
        ]
        # One struct, whose padding is never the same twice.
        parameters = {
            "parameter_bytes": self.noise.bytes(16).hex(),
            "parameters": [{"offset": 0, "size": 16}],
        }
        launch = {"type": "launch", "kernel": kernel, "code": 0, "buffers": buffers} | parameters
        launch |= {"grid": [1, 1, 1], "block": [32, 1, 1], "shared_bytes": 0} | keys
        if operator is not None:
            launch["operator"] = operator
        self.reader.records += [launch, {"type": "outcome", "changed": changed}]
        self.reader.rewrite()

    def declare(self, name, tensors, **site):
        """Adds an operator, and returns its number."""
        listed = []
        for view, *rest in tensors:
            storage, _, address = self.block_of(view)
            listed.append(tensor_record(view, address + offset_of(view, storage), *rest))
        number = len(self.reader.records)
        self.reader.records.append(operator_record(number, name, listed, **site))
        return number

    def fresh(self, values, order="C"):
        """An output before it is written, which holds whatever the pool held."""
        out = np.empty(values.shape, values.dtype, order=order)
        out[...] = self.noise.uniform(1, 9, values.shape)
        return out

    def call(self, name, inputs, result, kernels=("kernel",), order="C", **site):
        """An operator whose last kernel writes the result. Returns the output."""
        out = self.fresh(result, order)
        tensors = [(view, argument, "input") for argument, view in inputs.items()]
        number = self.declare(name, [*tensors, (out, "out", "output")], **site)
        for kernel in kernels[:-1]:
            self.launch(kernel, number, inputs.values(), [(out, 0)])
        self.launch(kernels[-1], number, inputs.values(), [(out, result)])
        return out

    def fail(self, message):
        """Makes the last launch end in a failed assert."""
        fault = {"kind": "assert", "message": message}
        self.reader.records[-1] = {"type": "outcome", "changed": [], "fault": fault}
        self.reader.rewrite()
