import re

import pytest
from support.product import ROOT

LAYERS = ["base", "ptx", "harness", "capture", "replay", "api", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_includes_only_from_those_before_it(layer):
    included = {
        folder
        for path in (ROOT / layer).rglob("*.[ch]pp")
        for folder in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
    }
    assert layer in included
    assert included <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_the_public_header_stands_alone():
    assert '#include "' not in (ROOT / "api/include/ptxstep/ptxstep.hpp").read_text()
