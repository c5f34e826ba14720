"""Runs the naive 256 by 256 product through OpenCL, and prints its best time in seconds."""

import ctypes as c
import sys
import time
from typing import Any

import numpy as np

N = 256
SOURCE = b"""
kernel void naive(global float* c, global const float* a, global const float* b, int n) {
  const int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}"""

c.CDLL("libOpenCL.so.1", c.RTLD_GLOBAL)
# Oclgrind puts its own functions first, which only a search of the whole process finds.
process = c.CDLL(None)


def call(name: str, *arguments: Any) -> None:
    if (status := getattr(process, name)(*arguments)) != 0:
        sys.exit(f"{name} failed: {status}")


def create(name: str, *arguments: Any) -> c.c_void_p:
    function = getattr(process, name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*arguments, None) or sys.exit(f"{name} failed"))


platform, device = c.c_void_p(), c.c_void_p()
call("clGetPlatformIDs", 1, c.byref(platform), None)
call("clGetDeviceIDs", platform, c.c_uint64(0xFFFFFFFF), 1, c.byref(device), None)
context = create("clCreateContext", None, 1, c.byref(device), None, None)
queue = create("clCreateCommandQueue", context, device, c.c_uint64(0))
program = create("clCreateProgramWithSource", context, 1, c.byref(c.c_char_p(SOURCE)), None)
call("clBuildProgram", program, 0, None, None, None, None)
kernel = create("clCreateKernel", program, b"naive")

arrays = np.random.default_rng(0).random((3, N, N), np.float32)
size = c.c_size_t(arrays[0].nbytes)
copy_from_host = c.c_uint64(1 << 5 | 1)
buffers = [
    create("clCreateBuffer", context, copy_from_host, size, c.c_void_p(array.ctypes.data))
    for array in arrays
]
values: list[c.c_void_p | c.c_int] = [*buffers, c.c_int(N)]
for place, value in enumerate(values):
    call("clSetKernelArg", kernel, place, c.c_size_t(c.sizeof(value)), c.byref(value))

times = []
grid, block = (c.c_size_t * 2)(N, N), (c.c_size_t * 2)(16, 16)
for _ in range(int(sys.argv[1])):
    start = time.perf_counter()
    call("clEnqueueNDRangeKernel", queue, kernel, 2, None, grid, block, 0, None, None)
    call("clFinish", queue)
    times.append(time.perf_counter() - start)
result = c.c_void_p(arrays[0].ctypes.data)
call("clEnqueueReadBuffer", queue, buffers[0], 1, c.c_size_t(0), size, result, 0, None, None)
np.testing.assert_allclose(arrays[0], arrays[1] @ arrays[2], rtol=1e-4)
print(min(times))
