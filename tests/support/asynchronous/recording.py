"""What an H100 did with each case. To record it again, run this in tests/ on such a machine:

python -m support.asynchronous.recording fixtures/asynchronous/h100.json.xz
"""

import ctypes
import json
import lzma
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import barriers, copies, tensors
from .case import HEADER


def all_cases():
    return [*copies.cases(), *barriers.cases(), *tensors.cases()]


def read_recording(path):
    """By each case's name: its tensor map but for the address, and either the driver's error or
    the final buffer XORed with the first, in hexadecimal.
    """
    return json.loads(lzma.decompress(path.read_bytes()))


class DriverError(Exception):
    pass


class Driver:
    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.buffer = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(self.buffer), ctypes.c_size_t(1 << 20))
        self.kernels = {}

    def call(self, function, *arguments):
        if status := getattr(self.library, function)(*arguments):
            name = ctypes.c_char_p()
            self.library.cuGetErrorName(status, ctypes.byref(name))
            raise DriverError(f"{function}: {name.value.decode()}")

    def encode(self, tensor):
        def array(kind, values):
            return (kind * 5)(*values)

        room = np.zeros(256, np.uint8)
        encoded = room[-room.ctypes.data % 128 :][:128]
        if tensor is None:
            return encoded
        if tensor.corners:
            box = [*(array(ctypes.c_int, corner) for corner in tensor.corners), *tensor.box]
        else:
            box = [array(ctypes.c_uint32, tensor.box)]
        self.call(
            "cuTensorMapEncodeIm2col" if tensor.corners else "cuTensorMapEncodeTiled",
            encoded.ctypes,
            tensor.element,
            len(tensor.sizes),
            ctypes.c_uint64(self.buffer.value + tensor.offset),
            array(ctypes.c_uint64, tensor.sizes),
            array(ctypes.c_uint64, tensor.pitches),
            *box,
            array(ctypes.c_uint32, tensor.steps),
            tensor.interleave,
            tensor.swizzle,
            tensor.promotion,
            tensor.nan_fill,
        )
        return encoded

    def run(self, case, tensor_map):
        text = HEADER + case.kernel("k")
        if case.blocks > 1:
            text = text.replace(") {", f") .reqnctapercluster {case.blocks} {{", 1)
        if text not in self.kernels:
            module, self.kernels[text] = ctypes.c_void_p(), ctypes.c_void_p()
            self.call("cuModuleLoadData", ctypes.byref(module), text.encode())
            self.call("cuModuleGetFunction", ctypes.byref(self.kernels[text]), module, b"k")
        data, size = case.data.copy(), ctypes.c_size_t(len(case.data))
        arguments = (ctypes.c_void_p * 2)(tensor_map.ctypes.data, ctypes.addressof(self.buffer))
        shape = case.blocks, 1, 1, case.threads, 1, 1
        self.call("cuMemcpyHtoD_v2", self.buffer, data.ctypes, size)
        self.call("cuLaunchKernel", self.kernels[text], *shape, 0, None, arguments, None)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", data.ctypes, self.buffer, size)
        return data


def record_until_fault(cases):
    driver = Driver()
    records = {}
    for case in cases:
        record = records[case.name] = {}
        try:
            tensor_map = driver.encode(case.tensor_map)
            record["map"] = tensor_map[8:].tobytes().hex()
            record["change"] = (driver.run(case, tensor_map) ^ case.data).tobytes().hex()
        except DriverError as error:
            record["error"] = str(error)
            if record["error"].startswith("cuCtxSynchronize"):
                break
    return records


def record_all(cases):
    """A fault spoils its process, so the cases after it get another."""
    records = {}
    while len(records) < len(cases):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            records |= pool.apply(record_until_fault, [cases[len(records) :]])
    return records


def main():
    cases = all_cases()
    records = {}
    with ThreadPoolExecutor(8) as pool:
        for part in pool.map(record_all, [cases[i::8] for i in range(8)]):
            records |= part
    Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(records, sort_keys=True).encode()))


if __name__ == "__main__":
    main()
