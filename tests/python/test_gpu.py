"""Zero-copy exchange with PyTorch, CuPy and JAX on a real card, behind slow kernels.

Each exchange happens while the kernel that makes the data is still running in another stream,
so a missing wait reads old values. The GPU bundle's `run` script enables these tests.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import time

import devbuf_demo as demo
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("DEVBUF_REAL_GPU") != "1",
    reason="needs a real GPU with PyTorch, CuPy and JAX, and DEVBUF_REAL_GPU=1",
)

VALUES = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024)
OFFSETS = itertools.count(10, 10)
SLOW_MILLISECONDS = 400
NON_BLOCKING, NOT_READY = 1, 600
# A spin counts cycles, and cards run at 1 to 3 GHz.
CYCLES_PER_MILLISECOND = 2_000_000


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.stream = torch.cuda.Stream()

    def on_side_stream(self):
        return self.torch.cuda.stream(self.stream)

    def array(self, values):
        return self.torch.from_numpy(values).cuda()

    def slow_add_one(self, x, milliseconds):
        self.torch.cuda._sleep(milliseconds * CYCLES_PER_MILLISECOND)
        return x + 1

    def is_running(self, _result):
        return not self.stream.query()

    def from_dlpack(self, producer):
        return self.torch.from_dlpack(producer)

    def address(self, x):
        return x.data_ptr()

    def to_numpy(self, x):
        return x.cpu().numpy()


class CuPy:
    SPIN = """
    extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""

    def __init__(self):
        import cupy

        self.cupy = cupy
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.spin = cupy.RawKernel(self.SPIN, "spin")

    def on_side_stream(self):
        return self.stream

    def array(self, values):
        x = self.cupy.asarray(values)
        self.stream.synchronize()
        return x

    def slow_add_one(self, x, milliseconds):
        self.spin((1,), (1,), (np.int64(milliseconds * CYCLES_PER_MILLISECOND),))
        return x + 1

    def is_running(self, _result):
        return not self.stream.done

    def from_dlpack(self, producer):
        return self.cupy.from_dlpack(producer)

    def address(self, x):
        return x.data.ptr

    def to_numpy(self, x):
        return x.get()


class Jax:
    """JAX always works in non-default streams of its own."""

    def __init__(self):
        import jax
        import jax.dlpack

        self.jax = jax
        self.card = jax.devices("gpu")[0]

        # One large product is one launch, whereas a loop would hold up the host.
        @jax.jit
        def add_one_after_product(x, matrix):
            product = jax.numpy.matmul(matrix, matrix, precision="highest")
            return x + jax.numpy.minimum(product.min(), 1)

        self.add_one_after_product = add_one_after_product
        self.matrix = jax.numpy.ones((12288, 12288), "float32", device=self.card)

    def on_side_stream(self):
        return contextlib.nullcontext()

    def array(self, values):
        return self.jax.device_put(values, self.card).block_until_ready()

    def slow_add_one(self, x, _milliseconds):
        return self.add_one_after_product(x, self.matrix)

    def is_running(self, result):
        return not result.is_ready()

    def from_dlpack(self, producer):
        return self.jax.dlpack.from_dlpack(producer)

    def address(self, x):
        return x.unsafe_buffer_pointer()

    def to_numpy(self, x):
        return np.asarray(x)


@pytest.fixture(scope="module", params=[Torch, CuPy, Jax])
def framework(request):
    framework = request.param()
    with framework.on_side_stream():
        # Compiling or loading a kernel waits for the card, which would hide a missing wait.
        x = framework.array(VALUES)
        framework.to_numpy(framework.slow_add_one(x, 1) * 2)
        buffer = demo.cuda_slow_add_one(demo.cuda_add_one(x), 1)
        demo.cuda_add_into(buffer, x)
        to_numpy(buffer)
        yield framework


def only(*frameworks):
    return pytest.mark.parametrize("framework", frameworks, indirect=True)


def to_numpy(buffer):
    return np.from_dlpack(demo.to_device(buffer, "cpu"))


@pytest.fixture
def values():
    """Values that no earlier test has left in a block that is about to be reused."""
    return VALUES + next(OFFSETS)


@pytest.fixture(scope="module")
def is_computing(framework):
    """Says whether one of our buffers is unfinished, by a stream that waits for nothing else."""
    driver, probe, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(probe), NON_BLOCKING) == 0

    def ask(buffer):
        buffer.__dlpack__(stream=probe.value, max_version=(1, 4))
        return driver.cuStreamQuery(probe) == NOT_READY

    return ask


@pytest.fixture
def slow_buffer(is_computing, values):
    """A devbuf buffer that will hold `values + 1`. It is made once `framework` is ready."""
    buffer = demo.cuda_slow_add_one(demo.to_device(values, "cuda:0"), SLOW_MILLISECONDS)
    assert is_computing(buffer), "it is finished, so a missing wait would not show"
    return buffer


def test_an_import_shares_the_producers_memory(framework, values):
    x = framework.array(values)
    assert demo.address(x) == framework.address(x)
    assert demo.echo(x).device == "cuda:0"


def test_an_export_shares_its_memory(framework, values):
    buffer = demo.to_device(values, "cuda:0")
    address = demo.address(buffer)
    x = framework.from_dlpack(buffer)
    assert framework.address(x) == address
    np.testing.assert_array_equal(framework.to_numpy(x), values)


def test_an_import_waits_for_the_producers_stream(framework, values):
    x = framework.slow_add_one(framework.array(values), SLOW_MILLISECONDS)
    assert framework.is_running(x), "the slow kernel ended too soon to show anything"
    np.testing.assert_array_equal(to_numpy(demo.cuda_add_one(x)), values + 2)


@only(Torch, CuPy)
def test_an_import_does_not_block_the_host(framework, values):
    x = framework.slow_add_one(framework.array(values), SLOW_MILLISECONDS)
    imported = demo.echo(x)
    assert framework.is_running(x)
    np.testing.assert_array_equal(to_numpy(imported), values + 1)


def test_a_consumers_stream_waits_for_an_export(framework, values, slow_buffer):
    doubled = framework.from_dlpack(slow_buffer) * 2
    np.testing.assert_array_equal(framework.to_numpy(doubled), (values + 1) * 2)


@only(Torch, CuPy)
def test_an_export_does_not_block_the_host(framework, values, slow_buffer):
    x = framework.from_dlpack(slow_buffer)
    assert framework.is_running(x)
    np.testing.assert_array_equal(framework.to_numpy(x), values + 1)


def test_an_export_is_not_reused_while_the_consumer_reads_it(framework, values):
    x = framework.from_dlpack(demo.to_device(values, "cuda:0"))
    result = framework.slow_add_one(x, SLOW_MILLISECONDS)
    del x
    gc.collect()
    squatters = [demo.to_device(-values, "cuda:0") for _ in range(4)]
    np.testing.assert_array_equal(framework.to_numpy(result), values + 1)
    np.testing.assert_array_equal(to_numpy(squatters[0]), -values)


def test_an_import_is_not_released_while_devbuf_reads_it(framework, values, slow_buffer):
    demo.cuda_add_into(slow_buffer, framework.array(values))
    gc.collect()
    squatters = [framework.array(-values) for _ in range(4)]
    np.testing.assert_array_equal(to_numpy(slow_buffer), values * 2 + 1)
    np.testing.assert_array_equal(framework.to_numpy(squatters[0]), -values)


@only(Torch, CuPy)
def test_a_steady_loop_runs_ahead_of_the_card(framework, values):
    def step(x):
        return framework.from_dlpack(demo.cuda_add_one(x)) * 1

    # The allocators grow first, as that can wait for the card.
    for milliseconds in (50, 2 * SLOW_MILLISECONDS):
        x = framework.slow_add_one(framework.array(values), milliseconds)
        start = time.perf_counter()
        for _ in range(20):
            x = step(x)
        seconds, is_running = time.perf_counter() - start, framework.is_running(x)
        np.testing.assert_array_equal(framework.to_numpy(x), values + 21)
    assert is_running and seconds < SLOW_MILLISECONDS / 1000


@only(CuPy)
def test_a_managed_array_of_cupy_is_a_cuda_argument(framework, values):
    cupy = framework.cupy
    x = cupy.ndarray(values.shape, values.dtype, cupy.cuda.malloc_managed(values.nbytes))
    x[...] = framework.array(values)
    np.testing.assert_array_equal(to_numpy(demo.cuda_add_one(x)), values + 1)


@only(Torch, CuPy)
def test_a_strided_view_is_written_in_place(framework, values):
    out = framework.slow_add_one(framework.array(values), SLOW_MILLISECONDS)
    demo.cuda_add_into(out.T[::2], framework.array(values[::2].copy()))
    expected = values + 1
    expected.T[::2] += values[::2]
    np.testing.assert_array_equal(framework.to_numpy(out), expected)


@only(Torch, CuPy)
def test_managed_memory_is_shared_with_the_card_and_the_host(framework, values):
    buffer = demo.managed_add_one(demo.to_device(values, "cuda_managed"))
    address = demo.address(buffer)
    x, on_host = framework.from_dlpack(buffer), np.from_dlpack(buffer, device="cpu")
    assert framework.address(x) == on_host.ctypes.data == address
    np.testing.assert_array_equal(framework.to_numpy(x * 2), (values + 1) * 2)
    np.testing.assert_array_equal(on_host, values + 1)


@only(Torch)
def test_pinned_memory_is_complete_when_the_host_sees_it(framework, values):
    buffer = demo.pinned_add_one(demo.to_device(values, "cuda_pinned"))
    x = framework.from_dlpack(buffer)
    assert x.is_pinned()
    np.testing.assert_array_equal(x.numpy(), values + 1)


@only(Torch)
@pytest.mark.parametrize("stream", [None, 1])
def test_the_legacy_stream_waits_for_an_export(framework, stream, values, slow_buffer):
    with framework.torch.cuda.stream(framework.torch.cuda.default_stream()):
        x = framework.from_dlpack(slow_buffer.__dlpack__(stream=stream))
        np.testing.assert_array_equal(framework.to_numpy(x), values + 1)


@only(CuPy)
def test_the_per_thread_stream_waits_for_an_export(framework, values, slow_buffer):
    with framework.cupy.cuda.Stream.ptds:
        np.testing.assert_array_equal(
            framework.to_numpy(framework.from_dlpack(slow_buffer)), values + 1
        )
