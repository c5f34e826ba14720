"""What capture knows of an unmodified JAX program."""

import pytest
from support.journal import recorded_launches, sizes_of, tensors_of
from support.product import assert_has, verdicts
from support.python_programs import capture_python
from support.pytorch import line_of

pytestmark = pytest.mark.gpu

SMALL_POOL = {"XLA_CLIENT_MEM_FRACTION": "0.02"}


def capture_jax(ptxstep, text, *options, env=(), **more):
    text = f"import jax.numpy as jnp\n{text}"
    return capture_python(ptxstep, "jax", text, *options, env=SMALL_POOL | dict(env), **more)


def launches_at(ptxstep, marker):
    line = line_of(ptxstep, marker)
    return [
        each
        for each in recorded_launches(ptxstep.folder / "s")
        if each.get("operator", {}).get("host", {}).get("line") == line
    ]


def test_an_operation_has_its_name_its_bounds_and_its_tensors(ptxstep):
    text = """
@jax.jit
def step(x, y):
    return jnp.sin(x) * y  # TRACED

x, y = jnp.ones((10, 100)), jnp.ones(100, "bfloat16")
step(x, y).block_until_ready()
jnp.cos(x).block_until_ready()  # FIRST
jnp.cos(x).block_until_ready()  # SECOND
"""
    assert "warning" not in capture_jax(ptxstep, text)
    [launch] = launches_at(ptxstep, "# TRACED")
    assert launch["operator"]["operator"].replace(".", "_") == launch["kernel"]
    assert launch["operator"]["module"].startswith("jit(step)")
    assert (sorted(sizes_of(launch, "block")), sizes_of(launch, None)) == ([200, 4000, 4000], [])
    assert_has(tensors_of(launch)["out"], role="output", type="f32", shape=[10, 100])
    assert [e["type"] for e in tensors_of(launch).values() if e["shape"] == [100]] == ["bf16"]
    assert len(launches_at(ptxstep, "# FIRST")) == len(launches_at(ptxstep, "# SECOND")) == 1
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


def test_a_command_buffers_nodes_follow_their_arrays_from_step_to_step(ptxstep):
    text = """
@jax.jit
def step(x, w):
    for _ in range(6):
        x = jax.nn.softmax(jnp.tanh(x @ w), axis=0)  # LAYER
    return x

w = jnp.eye(64)
kept = [jnp.ones((48, 64))]
for _ in range(4):
    kept.append(step(kept[-1], w))
kept[-1].block_until_ready()
"""
    capture_jax(ptxstep, text, env={"XLA_FLAGS": "--xla_gpu_autotune_level=0"})
    nodes = [each for each in launches_at(ptxstep, "# LAYER") if "graph_node" in each]
    assert len(nodes) >= 24
    assert all(sizes_of(each, None) == [] for each in nodes)
    results = {tensors_of(each).get("out", {}).get("address") for each in nodes}
    assert len(results - {None}) >= 4
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


def test_a_pallas_overrun_inside_the_pool_is_found(ptxstep):
    text = """
from jax.experimental import pallas
from jax.experimental.pallas import triton

def scatter(slots, out):
    out[slots[0]] = 1.0  # STORE

result = jax.ShapeDtypeStruct((4,), "float32")
call = pallas.pallas_call(scatter, result, compiler_params=triton.CompilerParams())
call(jnp.full(2, 6)).block_until_ready()
"""
    capture_jax(ptxstep, text, "--kernel", "scatter", status=(0, 1))
    assert ptxstep.finding("replay", "s")["kind"] == "out-of-bounds"


def test_a_nan_is_placed_in_its_tensor(ptxstep):
    text = """
@jax.jit
def step(x):
    return jnp.sqrt(x)  # ROOT

step(jnp.ones((300, 7)).at[200, 3].set(-1)).block_until_ready()
"""
    capture_jax(ptxstep, text, "--on", "nan")
    finding = ptxstep.finding("replay", "s")
    assert (finding["kind"], finding["index"]) == ("nan", 200 * 7 + 3)
    assert finding["host"]["line"] == line_of(ptxstep, "# ROOT")


def test_a_fusion_replays_on_the_cpu_and_the_programs_flags_are_its_own(ptxstep):
    text = """
import os
jax.jit(lambda x: x * 3 + 1)(jnp.arange(100.0)).block_until_ready()
assert os.system("test -z $XLA_FLAGS") == 0
"""
    capture_jax(ptxstep, text)
    assert set(verdicts(ptxstep.json("replay", "s", "--device", "cpu"))) == {"same"}
