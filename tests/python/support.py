"""DLPack's structs in ctypes, to look inside capsules and to play an unusual producer."""

import ctypes as c
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

CPU, CUDA, PINNED, OPENCL, ROCM, MANAGED = 1, 2, 3, 4, 10, 13
READ_ONLY, IS_COPIED = 1, 2
VERSIONED, LEGACY = b"dltensor_versioned", b"dltensor"

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class Legacy(c.Structure):
    _fields_ = [("tensor", DLTensor), ("context", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    ]


SetError = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)
Out = c.POINTER(c.c_void_p)
Allocate = c.PYFUNCTYPE(c.c_int, c.POINTER(DLTensor), Out, c.c_void_p, SetError)
FromObject = c.PYFUNCTYPE(c.c_int, c.py_object, Out)
ToObject = c.PYFUNCTYPE(c.c_int, c.c_void_p, Out)
CurrentStream = c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, Out)


class Table(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("previous", c.c_void_p),
        ("allocate", Allocate),
        ("from_object", FromObject),
        ("to_object", ToObject),
        ("lend", c.c_void_p),
        ("current_stream", CurrentStream),
    ]


def _python_function(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


new_capsule = _python_function("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
capsule_name = _python_function("PyCapsule_GetName", c.c_char_p, c.py_object)
capsule_pointer = _python_function("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
decref = _python_function("Py_DecRef", None, c.c_void_p)


def peek(capsule):
    """The struct in a capsule, which stays unconsumed and lives as long as the result."""
    name = capsule_name(capsule)
    kind = Versioned if name == VERSIONED else Legacy
    managed = kind.from_address(capsule_pointer(capsule, name))
    managed.capsule = capsule
    return managed


def export(source, **keywords):
    return peek(source.__dlpack__(max_version=(1, 4), **keywords))


def table_of(kind):
    capsule = kind.__dlpack_c_exchange_api__
    return Table.from_address(capsule_pointer(capsule, b"dlpack_exchange_api"))


class Producer:
    """Exports whatever description it is given, and counts the calls of its deleter."""

    # A tensor can outlive every reference that a test holds to its producer.
    everything_made: list[object] = []

    def __init__(self, data, shape, strides=None, *, device=(CPU, 0), dtype=(2, 32, 1), **more):
        self.device, self.exports, self.deletions, self.requests = device, 0, 0, []
        self.memory = data
        self.flags, self.version = more.get("flags", 0), more.get("version", (1, 4))
        self.on_delete = more.get("on_delete", lambda: None)
        axes = c.c_int64 * len(shape)
        self.tensor = DLTensor(
            data.ctypes.data if isinstance(data, np.ndarray) else data,
            device,
            len(shape),
            *dtype,
            axes(*shape),
            None if strides is None else axes(*strides),
            more.get("byte_offset", 0),
        )

    def _delete(self, _):
        self.deletions += 1
        self.on_delete()

    def raw(self):
        managed = Versioned(self.version, None, Deleter(self._delete), self.flags, self.tensor)
        self.everything_made.append(managed)
        self.exports += 1
        return c.addressof(managed)

    def __dlpack__(self, **keywords):
        self.requests.append(keywords)
        return new_capsule(self.raw(), VERSIONED, None)

    def __dlpack_device__(self):
        return self.device


TABLE_NAME = b"dlpack_exchange_api"


def with_table(stream=0, newer_first=False):
    """A `Producer` class that also offers the C table, whose current stream is `stream`."""

    def from_object(producer, out):
        out[0] = producer.raw()
        return 0

    def current_stream(_kind, _ordinal, out):
        out[0] = stream
        return 0

    table = Table((1, 4), None, from_object=FromObject(from_object))
    table.current_stream = CurrentStream(current_stream)
    first = Table((2, 0), c.addressof(table)) if newer_first else table
    Producer.everything_made += [table, first]
    capsule = new_capsule(c.addressof(first), TABLE_NAME, None)
    return type("WithTable", (Producer,), {"__dlpack_c_exchange_api__": capsule})


def floats(count):
    return np.arange(count, dtype=np.float32)


def run_python(code):
    """Runs code in a new interpreter, which must exit cleanly, and returns what it printed."""
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout


def skip(reason):
    if os.environ.get("DEVBUF_NO_SKIP") == "1":
        pytest.fail(f"nothing may be skipped, but {reason}")
    pytest.skip(reason)
