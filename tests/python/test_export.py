"""The returned object: its attributes, its `__dlpack__` and its C table."""

import ctypes as c
import subprocess
import sys
import weakref
from pathlib import Path

import devbuf_demo as demo
import numpy as np
import pytest
import torch
import tvm_ffi
from support import (
    CPU,
    CUDA,
    IS_COPIED,
    LEGACY,
    READ_ONLY,
    ROCM,
    VERSIONED,
    Producer,
    SetError,
    Versioned,
    capsule_name,
    decref,
    export,
    floats,
    peek,
    table_of,
)


def test_it_describes_itself():
    ours = demo.echo(np.zeros((2, 3), np.int16).T)
    assert (ours.shape, ours.strides, ours.dtype, len(ours)) == ((3, 2), (1, 3), "int16", 3)
    assert ours.readonly and ours.device == "cpu" and ours.__dlpack_device__() == (CPU, 0)
    assert repr(ours) == "Buffer(shape=(3, 2), dtype='int16', device='cpu', readonly=True)"
    assert repr(demo.arange(2)) == "Buffer(shape=(2,), dtype='float32', device='cpu')"


def test_a_scalar_has_rank_0():
    assert torch.equal(torch.from_dlpack(demo.largest(floats(4))), torch.tensor(3.0))


def test_rank_0_has_no_length():
    with pytest.raises(TypeError, match="rank 0"):
        len(demo.largest(floats(4)))


def test_numpy_converts_it_and_copies_only_when_it_should():
    ours = demo.arange(3)
    assert np.asarray(ours).ctypes.data == demo.address(ours) != np.array(ours).ctypes.data
    assert np.array(demo.echo(ours)).flags.writeable
    np.testing.assert_array_equal(np.asarray(ours, np.int64), np.arange(3), strict=True)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(ours, np.int64, copy=False)


def test_python_cannot_construct_it():
    with pytest.raises(TypeError):
        demo.Buffer()


def test_the_stubs_match_the_module(tmp_path):
    stubs = Path(__file__).parents[2] / "examples/python/devbuf_demo.pyi"
    (tmp_path / stubs.name).write_text(stubs.read_text())
    command = [sys.executable, "-m", "mypy.stubtest", "devbuf_demo"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout


def test_every_export_shares_one_writable_memory():
    ours = demo.arange(3)
    array, tensor = np.from_dlpack(ours), torch.from_dlpack(ours)
    array += 1
    tensor *= 2
    assert np.from_dlpack(ours).tolist() == [2, 4, 6]
    assert export(ours).flags == 0


@pytest.mark.parametrize(
    ("asked", "name", "version"),
    [
        (None, LEGACY, None),
        ((0, 8), LEGACY, None),
        ((1, 0), VERSIONED, (1, 0)),
        ((1, 99), VERSIONED, (1, 4)),
        ((2, 0), VERSIONED, (1, 4)),
    ],
)
def test_the_capsule_is_of_a_version_that_the_consumer_knows(asked, name, version):
    ours = demo.arange(3)
    managed = peek(ours.__dlpack__(max_version=asked))
    assert capsule_name(managed.capsule) == name
    assert managed.tensor.data == demo.address(ours)
    assert version is None or tuple(managed.version) == version


@pytest.mark.parametrize(
    ("copy", "flags"), [(None, READ_ONLY), (False, READ_ONLY), (True, IS_COPIED)]
)
def test_it_copies_when_told_to(copy, flags):
    array = floats(3)
    managed = export(demo.echo(array), copy=copy)
    assert managed.flags == flags
    assert (managed.tensor.data != array.ctypes.data) == bool(copy)
    assert list((c.c_float * 3).from_address(managed.tensor.data)) == [0, 1, 2]


def test_read_only_memory_becomes_legacy_only_by_a_copy():
    array = floats(3)
    ours = demo.echo(array)
    tensor = torch.from_dlpack(ours.__dlpack__())
    assert tensor.tolist() == [0, 1, 2] and tensor.data_ptr() != array.ctypes.data
    with pytest.raises(BufferError, match="legacy"):
        ours.__dlpack__(copy=False)


@pytest.mark.parametrize("copy", [None, False])
def test_a_device_that_cannot_be_served_is_a_buffer_error(copy):
    with pytest.raises(BufferError, match="from cpu to rocm:0"):
        export(demo.arange(3), dl_device=(ROCM, 0), copy=copy)


def test_it_is_not_offered_as_a_device_that_it_is_not_on():
    with pytest.raises(BufferError, match="on cpu as cuda:0"):
        demo.arange(3).offered_as("cuda:0")
    with pytest.raises(ValueError, match="gpu"):
        demo.arange(3).offered_as("gpu")


@pytest.mark.parametrize("stream", [-1, 0, 1, 2, 4096])
def test_the_cpu_takes_no_stream(stream):
    with pytest.raises(ValueError, match="expected None"):
        export(demo.arange(3), stream=stream)


def test_its_arguments_are_keywords():
    with pytest.raises(TypeError):
        demo.arange(3).__dlpack__(None)


def test_a_capsule_of_ours_is_consumed_once():
    capsule = demo.arange(3).__dlpack__(max_version=(1, 0))
    tensor = torch.from_dlpack(capsule)
    with pytest.raises(RuntimeError):
        torch.from_dlpack(capsule)
    with pytest.raises(BufferError, match="already consumed"):
        demo.echo(capsule)
    del capsule
    assert tensor.tolist() == [0, 1, 2]


def test_tvm_ffi_calls_a_function_through_the_table():
    array = floats(3)
    seen = []
    function = tvm_ffi.convert(lambda tensor: seen.append(demo.address(tensor)))
    function(demo.echo(array))
    assert seen == [array.ctypes.data]


def test_the_table_makes_a_tensor_and_an_object_of_it_again():
    table, raw, made = table_of(demo.Buffer), c.c_void_p(), c.c_void_p()
    assert tuple(table.version) == (1, 4)
    array = floats(3)
    alive = weakref.ref(array)
    assert table.from_object(demo.scale(array, 2), raw) == 0
    assert table.to_object(raw, made) == 0
    ours = c.cast(made, c.py_object).value
    decref(made)
    assert type(ours) is demo.Buffer
    np.from_dlpack(ours)[0] = 7
    assert array.tolist() == [7, 2, 4]
    del array, ours
    assert alive() is None


def test_the_table_keeps_a_read_only_tensor_read_only():
    made, producer = c.c_void_p(), Producer(floats(3), [3], flags=READ_ONLY)
    assert table_of(demo.Buffer).to_object(producer.raw(), made) == 0
    assert c.cast(made, c.py_object).value.readonly
    decref(made)
    assert producer.deletions == 1


def test_the_table_raises_for_a_wrong_object_or_tensor():
    table, producer = table_of(demo.Buffer), Producer(None, [3])
    with pytest.raises(TypeError):
        table.from_object("text", c.c_void_p())
    with pytest.raises(BufferError, match="`data`"):
        table.to_object(producer.raw(), c.c_void_p())
    assert producer.deletions == 1


def test_the_table_names_the_default_stream():
    stream = c.c_void_p(7)
    assert table_of(demo.Buffer).current_stream(CUDA, 0, stream) == 0
    assert stream.value is None


def allocate(prototype):
    raw, errors = c.c_void_p(), []
    set_error = SetError(lambda _, kind, message: errors.append((kind, message.decode())))
    status = table_of(demo.Buffer).allocate(prototype.tensor, raw, None, set_error)
    return status, raw, errors


def test_the_table_allocates():
    status, raw, errors = allocate(Producer(None, [2, 3], dtype=(0, 16, 1)))
    assert (status, errors) == (0, [])
    managed = Versioned.from_address(raw.value)
    tensor = managed.tensor
    assert (tensor.bits, tensor.shape[:2], tensor.strides[:2]) == (16, [2, 3], [3, 1])
    assert not managed.flags & READ_ONLY and c.string_at(tensor.data, 12) == bytes(12)
    managed.deleter(raw)


@pytest.mark.parametrize(
    ("prototype", "kind", "words"),
    [
        (Producer(None, [-2]), b"RuntimeError", "`shape`"),
        (Producer(None, [1] * 65), b"RuntimeError", "`ndim`"),
        (Producer(None, [2], device=(ROCM, 0)), b"RuntimeError", "rocm"),
        (Producer(None, [1 << 60]), b"MemoryError", "out of memory"),
    ],
)
def test_the_table_reports_a_failed_allocation_once(prototype, kind, words):
    status, raw, [error] = allocate(prototype)
    assert (status, raw.value, error[0]) == (-1, None, kind)
    assert words in error[1]
