"""The PyTorch hooks on CPU tensors, against what PyTorch itself says of the same tensors.

scripts/check-pytorch.sh runs this under each release.
"""

import contextlib
import ctypes
import inspect
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.product import BUILD

PROBE = BUILD / "libpython_probe.so"
if not PROBE.exists():
    pytest.skip("this is a sanitized build", allow_module_level=True)
torch = pytest.importorskip("torch")
nn = torch.nn
pytest.importorskip("torch.autograd.profiler_legacy")

probe = ctypes.CDLL(str(PROBE))
probe.take_operators.restype = ctypes.c_char_p
probe.watch_frameworks()

TYPES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.complex64: "c64",
    torch.complex128: "c128",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.bool: "u8",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
}


def take(name=None):
    answer = json.loads(probe.take_operators())
    assert answer["warnings"] == []
    return [each for each in answer["operators"] if name in (None, each.get("operator"))]


@pytest.fixture(autouse=True)
def _forget_earlier_operators():
    take()


def line_above():
    return inspect.currentframe().f_back.f_lineno - 1


def tensors(operator):
    return {each["name"]: each for each in operator.get("tensors", [])}


def assert_describes(described, tensor, role):
    assert int(described["address"], 16) == tensor.data_ptr()
    assert (described["type"], described["role"]) == (TYPES[tensor.dtype], role)
    assert described["shape"] == list(tensor.shape)
    assert described["strides"] == list(tensor.stride())


def test_an_operator_has_its_tensors_and_the_users_line():
    a, b = torch.ones(6, 8)[1:, ::2].t(), torch.ones(5).expand(4, 5)
    c = a * b
    line = line_above()
    [operator] = take("aten::mul")
    assert operator["host"] == {
        "file": __file__,
        "line": line,
        "function": "test_an_operator_has_its_tensors_and_the_users_line",
    }
    assert list(tensors(operator)) == ["self", "other", "out"]
    assert_describes(tensors(operator)["self"], a, "input")
    assert_describes(tensors(operator)["other"], b, "input")
    assert_describes(tensors(operator)["out"], c, "output")


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3, 1, 2, 2), (2, 1, 3, 2, 1, 2, 2)])
def test_each_type_and_rank(dtype, shape):
    copy = torch.empty(shape, dtype=dtype).clone()
    assert_describes(tensors(take("aten::clone")[0])["out"], copy, "output")


def test_what_is_written_is_listed_once_with_its_final_shape():
    x, result = torch.ones(3), torch.empty(0)
    x.add_(x.neg())
    torch.cat([x, x[:1]], out=result)
    by_name = {each["operator"]: each for each in take()}
    add, cat = by_name["aten::add_"], by_name["aten::cat"]
    assert_describes(tensors(add)["self"], x, "in-place")
    assert list(tensors(add)) == ["self", "other"]
    assert list(tensors(cat)) == ["tensors[0]", "tensors[1]", "out"]
    assert_describes(tensors(cat)["out"], result, "output")


def test_inner_calls_are_part_of_their_operator():
    scores, target = torch.randn(4, 7), torch.tensor([0, 1, 2, 3])
    take()
    nn.functional.cross_entropy(scores, target)
    [operator] = take()
    assert operator["operator"] == "aten::cross_entropy_loss"
    assert operator["host"]["file"] == __file__
    assert tensors(operator)["log_softmax.out"]["shape"] == [4, 7]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(2))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return nn.Softmax(dim=0)(x).exp()


def line_in_net(text):
    lines, first = inspect.getsourcelines(Net)
    return first + next(i for i, line in enumerate(lines) if text in line)


def test_modules_and_parameters_have_their_names():
    net, x = Net(), torch.ones(3, 4)
    for _ in range(3):
        take()
        net(x)
        operators = take()
        assert [each["module"] for each in operators] == [
            *["layers.0.0", "layers.0.1", "layers.1.0", "layers.1.1"],
            *["Softmax", "Net"],
        ]
    assert operators[2]["host"]["line"] == line_in_net("layer(x)")
    assert_describes(tensors(operators[2])["layers.1.0.weight"], net.layers[1][0].weight, "input")


def test_the_backward_pass_knows_its_forward_lines_and_names_the_gradients():
    net = Net()
    loss = net(torch.ones(3, 4)).sum()
    take()
    loss.backward()
    line = line_above()
    steps = take("aten::tanh_backward")
    assert [each["module"] for each in steps] == ["layers.1.1", "layers.0.1"]
    assert {each["forward"]["line"] for each in steps} == {line_in_net("layer(x)")}
    assert {each["host"]["line"] for each in steps} == {line}

    torch._foreach_add_(
        [each.data for each in net.parameters()], [each.grad for each in net.parameters()]
    )
    names = [name for name, _ in net.named_parameters()]
    assert list(tensors(take("aten::_foreach_add_")[0])) == names + [f"{n}.grad" for n in names]


def shapes_of(operator):
    # The probe sees no frees on the CPU, so a name may outlive its tensor and cannot be compared.
    return [tensor["shape"] for tensor in operator.get("tensors", [])]


def test_a_repeated_call_is_described_as_the_first_was():
    """From its second time on, an operator's inner calls may be skipped."""
    net, target = Net(), torch.tensor([0, 1, 2])
    steps = []
    for _ in range(3):
        net.zero_grad()
        x = torch.ones(3, 1, 4)
        take()
        nn.functional.cross_entropy(net(x).squeeze(1), target).backward()
        operators = take()
        steps.append(
            [
                (each["operator"], each.get("module"), each.get("forward"), shapes_of(each))
                for each in operators
            ]
        )
    assert steps[1] == steps[2]
    assert [each[:3] for each in steps[0]] == [each[:3] for each in steps[2]]
    assert any("log_softmax.out" in tensors(each) for each in operators)


def test_python_inside_an_operator_is_seen_after_a_call_with_none():
    class Counting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), named=None):
            count.add_(1)
            return function(*arguments)

    w, count = torch.ones(3, requires_grad=True), torch.zeros(1)
    halving = torch.autograd.graph.saved_tensors_hooks(lambda t: t.half(), lambda t: t.float())
    plain = contextlib.nullcontext()
    seen = []
    for context in (plain, plain, halving, plain, Counting()):
        take()
        with context:
            w.sin()
        seen.append({each["operator"] for each in take()})
    assert "aten::to" in seen[2]
    assert "aten::add_" in seen[4]


def test_a_profiler_still_sees_the_inner_calls():
    x = torch.ones(3, 3)

    def run():
        for _ in range(3):
            nn.functional.linear(x, x)

    for is_enabled in (False, True):
        with torch.autograd.profiler_legacy.profile(enabled=is_enabled) as profile:
            run()
    assert [each.name for each in profile.function_events].count("aten::mm") == 3
    assert len(take("aten::linear")) == 6


def test_a_gradient_is_not_copied_for_being_watched():
    seen = []

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, gradient):
            result = 2 * gradient
            seen.append(result.data_ptr())
            return result

    x = torch.ones(4, requires_grad=True)
    Twice.apply(x).sum().backward()
    line = line_above()
    assert seen == [x.grad.data_ptr()]
    assert take("aten::mul")[-1]["forward"]["line"] == line


def test_tensors_with_no_plain_memory_are_passed_over():
    with torch._subclasses.FakeTensorMode():
        torch.ones(3) + 1
    torch.ones(3, device="meta") + 1
    sparse = torch.eye(3).to_sparse()
    sparse + sparse
    torch.vmap(lambda x: x + x)(torch.ones(0, 3))
    shrunk = torch.ones(9)
    shrunk.untyped_storage().resize_(4)
    shrunk.detach()
    operators = [each for each in take() if each["operator"] in ("aten::add", "aten::detach")]
    assert len(operators) >= 4
    shapes = [
        t["shape"] for each in operators for t in each.get("tensors", []) if "." not in t["name"]
    ]
    assert all(shape == [] for shape in shapes), shapes


def test_an_operator_that_throws_leaves_no_trace_on_the_next():
    with pytest.raises(RuntimeError):
        torch.ones(2) @ torch.ones(3)
    torch.ones(2).neg()
    assert list(tensors(take()[-1])) == ["self", "out"]


def test_compiling_gives_one_graph_and_the_same_result():
    graphs = []
    net, x = Net().layers[0], torch.randn(3, 4)
    compiled = torch.compile(net, backend=lambda graph, _: graphs.append(graph) or graph)
    results = [compiled(x) for _ in range(3)]
    assert len(graphs) == 1
    assert all(torch.equal(each, net(x)) for each in results)


def test_another_thread_is_followed():
    thread = threading.Thread(target=lambda: Net()(torch.ones(3, 4)).sum().backward())
    thread.start()
    thread.join()
    assert take("aten::tanh_backward")[0]["module"] == "layers.1.1"


def test_inductors_launcher_names_the_arguments():
    scope = {"runner": probe.launch}
    exec("def launcher(in_ptr0, in_out_ptr0, xnumel, stream):\n    runner()", scope)
    x, y = torch.ones(2, 3), torch.ones(3, dtype=torch.int32)
    scope["launcher"](x, y, 6, 0)
    line = line_above()
    operator = take()[-1]
    assert operator["host"]["line"] == line
    assert_describes(tensors(operator)["in_ptr0"], x, "input")
    assert_describes(tensors(operator)["in_out_ptr0"], y, "in-place")


def test_what_an_inductor_kernel_mutates_is_in_place():
    scope = {"runner": probe.launch}
    exec("def launcher(out_ptr0, out_ptr1, stream):\n    runner()", scope)

    class Autotuner:
        def __init__(self):
            self.mutated_arg_names = ["out_ptr1"]

        def run(self, *arguments):
            scope["launcher"](*arguments)

    Autotuner().run(torch.ones(3), torch.ones(3), 0)
    assert [each["role"] for each in tensors(take()[-1]).values()] == ["output", "in-place"]


def test_an_operator_on_wrappers_gives_way_to_those_on_what_they_hold():
    x = torch.ones(4, 3)
    take()
    y = torch.vmap(torch.exp)(x)
    [operator] = [each for each in take("aten::exp") if tensors(each)]
    assert_describes(tensors(operator)["self"], x, "input")
    assert_describes(tensors(operator)["out"], y, "output")


def test_a_batch_norm_writes_its_statistics_though_its_schema_does_not_say_so():
    nn.BatchNorm1d(3)(torch.ones(4, 3))
    [operator] = take("aten::batch_norm")
    roles = {each["name"]: each["role"] for each in operator["tensors"]}
    assert (roles["running_mean"], roles["running_var"]) == ("in-place", "in-place")
    assert roles["weight"] == "input"


@pytest.mark.parametrize("version", ["9.0.0", "2.11.0a0+git1234", "2.10.0"])
def test_an_unknown_release_is_left_alone_with_one_warning(tmp_path, version):
    # The same package, but for its version.
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/version.py").write_text(f"__version__ = '{version}'\n")
    for library in (Path(torch.__file__).parent / "lib").iterdir():
        (tmp_path / "torch/lib" / library.name).symlink_to(library)
    program = f"""import ctypes
probe = ctypes.CDLL({str(PROBE)!r})
probe.take_operators.restype = ctypes.c_char_p
ctypes.CDLL({str(tmp_path / "torch/lib/libtorch_cpu.so")!r})
probe.watch_frameworks()
print(probe.take_operators().decode())"""
    (tmp_path / "nvidia").symlink_to(Path(torch.__file__).parent.parent / "nvidia")
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    [warning] = json.loads(said)["warnings"]
    assert warning.endswith(f"this is PyTorch {version}")
