"""Writes the .npy files in this folder. Needs numpy and ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np

MATRIX = np.arange(6).reshape(2, 3)
ARRAYS = {
    "vector": np.array([1.5, -2, 3], "<f4"),
    "bits": np.array([0x3F80, 0xC000], "<u2"),
    "bfloat16": np.array([1, -2], ml_dtypes.bfloat16),
    "big_endian": np.array([1 + 2j, -3.5 - 4j], ">c8"),
    "bool": np.array([True, False, True]),
    "empty": np.zeros((0, 3), "<f8"),
    "scalar": np.array(-7, "<i8"),
    "matrix": MATRIX.astype("<f2"),
    "fortran": np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(">i2")),
    "records": np.zeros(2, [("a", "<i4"), ("b", "<f4")]),
    "strings": np.array(["ab"]),
}

folder = Path(__file__).parent
for name, array in ARRAYS.items():
    np.save(folder / f"{name}.npy", array)
for version in (2, 3):
    with open(folder / f"version{version}.npy", "wb") as file:
        np.lib.format.write_array(file, ARRAYS["vector"], version=(version, 0))
