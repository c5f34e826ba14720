"""The CuPy hooks on arrays over made-up addresses, against what CuPy says of the same arrays."""

import ctypes
import json
import struct
import threading

import numpy
import pytest
from support.product import BUILD

PROBE = BUILD / "libpython_probe.so"
if not PROBE.exists():
    pytest.skip("this is a sanitized build", allow_module_level=True)
cupy = pytest.importorskip("cupy")

START = 1 << 40


def block(address, size):
    """What CuPy's pool makes. With no pool, it is never given back to one."""
    memory = cupy.cuda.memory.PooledMemory.__new__(cupy.cuda.memory.PooledMemory)
    memory.ptr, memory.size = address, size
    return memory


def array(shape, dtype, memory=None):
    memory = memory or cupy.cuda.UnownedMemory(START, 1 << 20, None, 0)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


OLDER_THAN_THE_HOOKS = array((7,), "f2", cupy.cuda.UnownedMemory(2 * START, 14, None, 0))

probe = ctypes.CDLL(str(PROBE))
probe.take_operators.restype = ctypes.c_char_p
probe.size_of_block_at.argtypes = [ctypes.c_uint64]
probe.watch_frameworks()
ctypes.PyDLL(str(PROBE)).watch_cupy()


def launch(*parameters):
    sizes = (ctypes.c_uint32 * len(parameters))(*map(len, parameters))
    probe.launch_with(b"".join(parameters), sizes, ctypes.c_size_t(len(parameters)))
    answer = json.loads(probe.take_operators())
    assert answer["warnings"] == []
    return answer["operators"][-1].get("tensors", [])


def pointer(x):
    return struct.pack("Q", x.data.ptr)


def carray(x):
    return struct.pack(f"Q{1 + 2 * x.ndim}q", x.data.ptr, x.size, *x.shape, *x.strides)


def assert_describes(described, x):
    assert int(described["address"], 16) == x.data.ptr
    assert described["shape"] == list(x.shape)
    assert described["strides"] == [stride // x.itemsize for stride in x.strides]


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdFD")
def test_each_type(code):
    x = array((2, 3), code)
    kind = numpy.dtype(code).kind.replace("b", "u")
    assert launch(pointer(x))[0]["type"] == f"{kind}{8 * x.itemsize}"


def test_arrays_are_named_after_their_parameters():
    x = array((6, 8), "f4")[5:0:-2, 1::3].T
    first, second = launch(bytes(8), pointer(x), pointer(OLDER_THAN_THE_HOOKS))
    assert (first["name"], second["name"]) == ("arg[1]", "arg[2]")
    assert_describes(first, x)
    assert_describes(second, OLDER_THAN_THE_HOOKS)


def test_the_users_array_is_chosen_over_the_views_that_cupy_makes_of_it():
    whole = array((6, 8), "f4")
    part = whole[:2]
    merged, broadcast = part.reshape(-1), cupy.broadcast_to(part, (5, 2, 8))
    assert_describes(launch(carray(merged))[0], part)
    assert_describes(launch(carray(broadcast))[0], part)
    assert_describes(launch(pointer(part))[0], whole)


def test_a_transposed_array_is_not_taken_for_its_base():
    x = array((4, 4), "f4")
    turned = x.T
    first, second = launch(carray(x), carray(turned))
    assert_describes(first, x)
    assert_describes(second, turned)


def test_a_bare_pointer_is_not_given_a_type_or_an_end_that_may_be_anothers():
    raw = array((400,), "u1")
    floats = raw.view("f4")
    assert launch(pointer(floats)) == []
    memory = block(START + (1 << 30), 512)
    x = array((128,), "f4", memory)
    element = x[10]
    assert launch(pointer(element)) == []
    assert_describes(launch(carray(element))[0], element)
    memory.ptr = 0


def test_a_dead_array_is_forgotten():
    x = array((4,), "f4")
    address = pointer(x)
    assert launch(address) != []
    del x
    assert launch(address) == []


def test_an_array_of_another_thread_is_known():
    made = []
    thread = threading.Thread(target=lambda: made.append(array((3, 5), "i2")))
    thread.start()
    thread.join()
    assert_describes(launch(pointer(made[0]))[0], made[0])


def test_records_and_views_that_leave_their_memory_are_passed_over():
    records = array((4,), numpy.dtype("f4,i4"))
    assert launch(pointer(records)) == []
    del records
    too_long = array((4,), "f4")[1:]
    too_long = cupy.lib.stride_tricks.as_strided(too_long, (4,), (1 << 30,))
    assert launch(pointer(too_long)) == []


def test_a_block_ends_with_its_array_and_lasts_as_long_as_its_memory():
    memory, workspace = block(START, 4096), block(START + 4096, 512)
    x = array((1000,), "f4", memory)
    shorter = x[:999]
    launch(pointer(shorter))
    assert [probe.size_of_block_at(START + at) for at in (0, 4000, 4096)] == [4000, 0, 512]
    longer = array((1010,), "f4", memory)
    launch(pointer(longer))
    assert probe.size_of_block_at(START) == 4040
    memory.ptr = workspace.ptr = 0
    del memory, x, shorter, longer
    assert [probe.size_of_block_at(START + at) for at in (0, 4096)] == [0, 512]
