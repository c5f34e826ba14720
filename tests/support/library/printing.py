"""printf. To record an H100's text again, run this in tests/ on such a machine:

python -m support.library.printing > fixtures/library/printing.txt
"""

import tempfile
from pathlib import Path

from support.product import Product


def printed(ptxstep):
    source = Path(__file__).with_suffix(".cu").read_text()
    spec = ptxstep.spec(source, args=[{"buffer": None}, {"f64": 0}])
    return ptxstep.json("run", spec)["launches"][0]["printed"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(printed(Product(Path(folder), "gpu", {})), end="")
