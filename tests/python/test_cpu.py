"""Triton's kernels inside `ptxstep.cpu()`, for each GPU that Triton compiles differently for."""

import sys

import numpy as np
import ptxstep
import pytest
import triton
import triton.language as tl
from support.product import EXAMPLES
from triton.tools.tensor_descriptor import TensorDescriptor

sys.path.append(str(EXAMPLES / "triton"))
import test_kernels as examples  # noqa: E402

MODELS = ["sm_80", "sm_89", "sm_90", "sm_100", "sm_120"]


@pytest.mark.parametrize("model", [model for model in MODELS if model != "sm_90"])
@pytest.mark.parametrize("name", ["softmax", "layer_norm", "matmul", "attention"])
def test_the_examples_agree_with_numpy_and_are_clean(model, name):
    with ptxstep.cpu(model=model, configs=0) as cpu:
        getattr(examples, f"test_{name}")()
    assert cpu.launches == 1


@triton.jit
def described_product(out, left, right, m, k, SPECIALIZE: tl.constexpr):
    lefts = tl.make_tensor_descriptor(left, [m, k], [k, 1], [128, 64])
    rights = tl.make_tensor_descriptor(right, [k, 64], [64, 1], [64, 64])
    outs = tl.make_tensor_descriptor(out, [m, 64], [64, 1], [128, 64])
    row = 128 * tl.program_id(0)
    total = tl.zeros((128, 64), tl.float32)
    for start in tl.range(0, k, 64, warp_specialize=SPECIALIZE):
        total = tl.dot(lefts.load([row, start]), rights.load([start, 0]), total)
    outs.store([row, 0], total)


@pytest.mark.parametrize("model", ["sm_80", "sm_90", "sm_100", "sm_120"])
def test_a_product_with_tensor_maps_and_specialised_warps(model):
    left, right = examples.normal(128, 192, dtype="f2"), examples.normal(192, 64, dtype="f2")
    out = ptxstep.empty((128, 64))
    with ptxstep.cpu(model=model):
        described_product[(1,)](out, left, right, 128, 192, model != "sm_80", num_stages=2)
    np.testing.assert_allclose(out, left.astype(float) @ right, atol=1e-3)


@triton.jit
def copy_tile(out, values):
    out.store([0, 0], values.load([8, 16]))


@pytest.mark.parametrize("model", ["sm_80", "sm_90", "sm_100"])
def test_descriptors_that_the_host_makes(model):
    values, out = examples.normal(20, 40).view(ptxstep.Array), ptxstep.empty((16, 32))
    with ptxstep.cpu(model=model):
        copy_tile[(1,)](*(TensorDescriptor.from_tensor(each, [16, 32]) for each in (out, values)))
    np.testing.assert_array_equal(out, np.pad(values[8:, 16:], [(0, 4), (0, 8)]))


@triton.jit
def tile_product(out, left, right):
    places = 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)
    tl.store(out + places, tl.dot(tl.load(left + places), tl.load(right + places)))


def test_the_bits_are_a_gpus():
    """By default, a product of floats keeps only the ten fraction bits of tf32."""
    left, out = examples.normal(16, 16), ptxstep.empty((16, 16))
    with ptxstep.cpu(check=False):
        tile_product[(1,)](out, left, np.eye(16, dtype=np.float32))
    assert not np.any(out.view(np.uint32) & 0x1FFF)
    np.testing.assert_allclose(out, left, rtol=2**-10)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 128)], key=[])
@triton.jit
def increment(values, BLOCK: tl.constexpr):
    places = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) + 1)


def increment_all(values):
    increment[lambda config: (triton.cdiv(values.size, config["BLOCK"]),)](values)


def test_tuning_leaves_no_mark_on_the_data_or_on_tritons_cache():
    values = np.zeros(128, np.int32)
    with ptxstep.cpu():
        increment_all(values)
    assert list(set(values)) == [1]
    assert increment.cache == {}


@pytest.mark.parametrize("guards", [{}, {"restore_value": ["values"]}])
def test_a_kernel_that_tuning_on_a_gpu_would_spoil_gets_a_note(guards):
    tuned = triton.autotune(increment.configs, key=[], **guards)(increment.fn)
    with ptxstep.cpu() as cpu:
        tuned[(1,)](np.zeros(128, np.int32))
    assert any("changes values again" in note for note in cpu.notes) == (not guards)


def test_a_kernel_that_only_writes_its_output_gets_no_note():
    with ptxstep.cpu() as cpu:
        examples.test_matmul()
    assert not any("autotuning" in note for note in cpu.notes)


def test_a_bug_in_a_configuration_that_is_not_chosen_is_found():
    with ptxstep.cpu(configs=0):
        increment_all(np.zeros(96, np.int32))
    with pytest.raises(ptxstep.Finding, match="BLOCK: 128") as raised, ptxstep.cpu():
        increment_all(np.zeros(96, np.int32))
    assert (raised.value.kind, raised.value.index) == ("out-of-bounds", 96)


def test_an_overrun_harms_none_of_the_programs_memory():
    both = np.zeros((2, 96), np.int32)
    with pytest.raises(ptxstep.Finding), ptxstep.cpu(configs=1):
        increment_all(both[1])
    assert not both[0].any()


@triton.jit
def clear_each(table):
    row = table + 2 * tl.program_id(0)
    places = tl.arange(0, 32)
    tl.store(tl.load(row).to(tl.pointer_type(tl.int32)) + places, 0, places < tl.load(row + 1))


def test_arrays_are_reached_through_a_table_of_addresses_and_sizes():
    arrays = [np.ones(5, np.int32), np.ones(30, np.int32)]
    with ptxstep.cpu():
        clear_each[(2,)](np.array([[each.ctypes.data, each.size] for each in arrays]))
    assert not any(map(np.any, arrays))
