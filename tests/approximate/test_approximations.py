"""Every approximate form gives the bits that it gave on an H100."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from approximate.kernels import FORMS, digests
from support.product import buffers, verdicts

RECORDED = np.load(Path(__file__).with_name("h100.npz"))


def differing_binades(found, expected):
    return [f"{binade << 23:#010x}" for binade in np.flatnonzero(found != expected)]


def test_a_sample_of_every_binade(ptxstep):
    assert list(RECORDED["forms"]) == FORMS
    rows = zip(FORMS, digests(ptxstep, "sample"), RECORDED["sample"], strict=True)
    differing = {form: differing_binades(found, expected) for form, found, expected in rows}
    assert {form: binades for form, binades in differing.items() if binades} == {}


@pytest.mark.skipif("PTXSTEP_CAMPAIGN" not in os.environ, reason="it takes minutes of CPU time")
@pytest.mark.parametrize("form", FORMS)
def test_every_input(ptxstep, form):
    (found,) = digests(ptxstep, "whole", [form])
    assert differing_binades(found, RECORDED["whole"][FORMS.index(form)]) == []


def test_a_known_operand_gives_the_nearest_value(ptxstep):
    """ptxas works these out itself, but not in a debug build."""
    source = """__global__ void k(float* y) {
      y[0] = __fdividef(y[0], 7.0f);
      asm("{.reg .f32 a; mov.f32 a, 0.03; sin.approx.f32 %0, a;}" : "=f"(y[1]));
      asm("{.reg .f32 a; cvt.rn.f32.s32 a, 3; lg2.approx.f32 %0, a;}" : "=f"(y[2]));
    }"""
    y = {"type": "f32", "values": [5, 0, 0]}
    spec = ptxstep.spec(source, kernel="k", buffers={"y": y}, args=buffers("y"))
    nearest = np.float32([np.float32(1 / 7) * 5, np.sin(float(np.float32(0.03))), np.log2(3)])
    assert list(ptxstep.outputs("run", spec)["y"]) == list(nearest)
    assert list(ptxstep.outputs("run", spec, "--option=-G")["y"]) != list(nearest)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [[], ["--option=-G"]])
def test_known_operands_give_the_gpus_bits(ptxstep, options):
    numbers = np.random.RandomState(1).uniform(0.01, 30, 12).astype(np.float32).view(np.uint32)
    unary = [f"{form} %0, a;" for form in FORMS if form.endswith("f32") and "div" not in form]
    quotients = [f"{form} %0, %0, a;" for form in FORMS if "div" in form]
    lines = [
        f'asm("{{.reg .f32 a; mov.f32 a, 0f{number:08x}; {statement}}}" : "+f"(y[{i}]));'
        for i, (number, statement) in enumerate(itertools.product(numbers, unary + quotients))
    ]
    y = {"type": "f32", "count": len(lines), "random": {"seed": 1, "min": -9, "max": 9}}
    source = "__global__ void k(float* y) {\n" + "\n".join(lines) + "}"
    spec = ptxstep.spec(source, kernel="k", buffers={"y": y}, args=buffers("y"))
    ptxstep("run", spec, "-o", "s", *options)
    assert verdicts(ptxstep.json("replay", "s", "--device", "cpu")) == ["same"]
