"""Streams and labels, against a framework played with bare driver calls.

The stand-in runs work only when something waits for it and aborts on unordered accesses, so there
a missing wait always shows. Calls are counted only on the stand-in.
"""

import contextlib
import ctypes as c
import os
import time

import devbuf_demo as demo
import numpy as np
import pytest
import torch
from support import (
    CPU,
    CUDA,
    IS_COPIED,
    MANAGED,
    PINNED,
    Producer,
    Versioned,
    export,
    floats,
    peek,
    run_python,
    skip,
    table_of,
    with_table,
)

LEGACY_STREAM, PER_THREAD_STREAM, NON_BLOCKING = 1, 2, 1
SEVEN = 0x40E00000
NOT_READY = 600
CONTEXT_EVENTS_SINCE = 12050


class Driver:
    def __init__(self):
        self.library = c.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.make("cuStreamCreate", NON_BLOCKING)
        self.probe = self.make("cuStreamCreate", NON_BLOCKING)
        self.is_stand_in = hasattr(self.library, "cuda_sim_pending")

    def call(self, name, *arguments):
        words = [c.c_size_t(value) if isinstance(value, int) else value for value in arguments]
        assert getattr(self.library, name)(*words) == 0, name

    def make(self, name, *arguments):
        handle = c.c_size_t()
        self.call(name, c.byref(handle), *arguments)
        return handle.value

    def read(self, address, stream):
        host = np.empty(4, np.float32)
        self.call("cuMemcpyDtoHAsync_v2", host.ctypes.data, address, host.nbytes, stream)
        self.call("cuStreamSynchronize", stream)
        return host.tolist()

    def order(self, later, earlier):
        event = self.make("cuEventCreate", 0)
        self.call("cuEventRecord", event, earlier)
        self.call("cuStreamWaitEvent", later, event, 0)
        self.call("cuEventDestroy_v2", event)

    def is_computing(self, buffer):
        if self.is_stand_in:
            return self.library.cuda_sim_pending() > 0
        export(buffer, stream=self.probe)
        return self.library.cuStreamQuery(c.c_size_t(self.probe)) == NOT_READY

    @contextlib.contextmanager
    def capturing(self):
        """Captures the framework's stream, and asserts that nothing spoils the capture."""
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        try:
            yield
        finally:
            self.call("cuStreamEndCapture", self.stream, c.byref(c.c_size_t()))

    @contextlib.contextmanager
    def never_blocking(self):
        count = getattr(self.library, "cuda_sim_host_blocks", None)
        before = count and count()
        yield
        assert (count and count()) == before


@pytest.fixture(scope="module", autouse=True)
def driver():
    try:
        # Loading a kernel can wait for the card, so that is done before any test.
        demo.cuda_slow_add_one(demo.to_device(floats(4), "cuda:0"), 0)
    except RuntimeError as error:
        skip(str(error))
    return Driver()


@pytest.fixture
def memory(driver):
    """Four floats that belong to the other framework."""
    address = driver.make("cuMemAlloc_v2", 16)
    yield address
    driver.call("cuCtxSynchronize")
    driver.call("cuMemFree_v2", address)


def values(buffer):
    return np.from_dlpack(demo.to_device(buffer, "cpu")).tolist()


@pytest.fixture
def unfinished(driver):
    """Makes 1, 2, 3, 4, once a slow kernel on another stream is done."""

    def make():
        source = demo.to_device(floats(4), "cuda:0")
        driver.call("cuCtxSynchronize")
        result = demo.cuda_slow_add_one(source, 100)
        del source
        assert driver.is_computing(result), "it is finished, so a missing wait would not show"
        return result

    return make


@pytest.mark.parametrize("max_version", [None, (1, 4)])
@pytest.mark.parametrize("stream", [None, LEGACY_STREAM, PER_THREAD_STREAM, "handle"])
def test_the_stream_of_the_consumer_waits_and_the_host_does_not(
    driver, stream, max_version, unfinished
):
    ours, stream = unfinished(), driver.stream if stream == "handle" else stream
    with driver.never_blocking():
        managed = peek(ours.__dlpack__(stream=stream, max_version=max_version))
    assert tuple(managed.tensor.device) == ours.__dlpack_device__() == (CUDA, 0)
    assert driver.read(managed.tensor.data, stream or LEGACY_STREAM) == [1, 2, 3, 4]


def test_with_minus_one_the_consumer_does_its_own_waiting(driver, unfinished):
    ours = unfinished()
    with driver.never_blocking():
        managed = export(ours, stream=-1)
    driver.call("cuCtxSynchronize")
    assert driver.read(managed.tensor.data, driver.stream) == [1, 2, 3, 4]


@pytest.mark.parametrize("stream", [0, -2])
def test_a_forbidden_stream_is_a_value_error(stream, unfinished):
    with pytest.raises(ValueError, match=f"stream is {stream}, expected None, -1, 1, 2"):
        export(unfinished(), stream=stream)


def test_the_table_orders_a_tensor_before_the_stream_that_it_names(driver, unfinished):
    ours, raw = unfinished(), c.c_void_p()
    with driver.never_blocking():
        assert table_of(demo.Buffer).from_object(ours, raw) == 0
    managed = Versioned.from_address(raw.value)
    assert driver.read(managed.tensor.data, LEGACY_STREAM) == [1, 2, 3, 4]
    managed.deleter(raw)


def test_a_result_goes_straight_into_the_next_call(driver, unfinished):
    ours = unfinished()
    with driver.never_blocking():
        again = demo.echo(ours)
    assert values(demo.cuda_add_one(again)) == [2, 3, 4, 5]


def test_a_copy_is_ordered_before_the_stream_of_the_consumer(driver, unfinished):
    ours = unfinished()
    managed = export(ours, stream=driver.stream, copy=True)
    assert managed.flags == IS_COPIED and managed.tensor.data != demo.address(ours)
    assert driver.read(managed.tensor.data, driver.stream) == [1, 2, 3, 4]


def test_gpu_memory_reaches_the_host_only_by_a_copy(unfinished):
    assert np.from_dlpack(unfinished(), device="cpu").tolist() == [1, 2, 3, 4]
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(unfinished(), device="cpu", copy=False)
    assert np.array(unfinished()).tolist() == [1, 2, 3, 4]
    with pytest.raises(BufferError, match="without a copy"):
        np.asarray(unfinished())


def filling_stream(driver, way):
    return LEGACY_STREAM if way in ("capsule", "no keywords") else driver.stream


def still_filling(driver, memory, way):
    """A producer whose memory becomes all sevens, by work that is only queued."""
    stream = filling_stream(driver, way)
    driver.call("cuMemsetD32Async", memory, SEVEN, 4, stream)

    class Framework(Producer):
        def __dlpack__(self, *, stream, **keywords):
            assert stream not in (None, -1, 0)
            driver.order(stream, driver.stream)
            return super().__dlpack__(**keywords)

    class Old(Producer):
        def __dlpack__(self):
            return super().__dlpack__()

    kind = {"method": Framework, "table": with_table(stream), "no keywords": Old}.get(way, Producer)
    producer = kind(memory, [4], device=(CUDA, 0))
    return producer.__dlpack__() if way == "capsule" else producer


WAYS = ["method", "table", "capsule", "no keywords"]


@pytest.mark.parametrize("way", WAYS)
def test_a_typed_argument_waits_for_the_work_of_its_producer(driver, memory, way):
    assert values(demo.cuda_add_one(still_filling(driver, memory, way))) == [8] * 4


@pytest.mark.parametrize("way", WAYS)
def test_an_untyped_argument_passes_that_order_on_without_blocking(driver, memory, way):
    producer = still_filling(driver, memory, way)
    with driver.never_blocking():
        managed = export(demo.echo(producer), stream=PER_THREAD_STREAM)
    assert managed.tensor.data == memory
    assert driver.read(memory, PER_THREAD_STREAM) == [7] * 4


@pytest.mark.parametrize("way", WAYS)
def test_every_stream_sees_a_write_in_place_when_the_call_returns(driver, memory, way, unfinished):
    x = unfinished()
    with driver.never_blocking():
        demo.cuda_add_into(still_filling(driver, memory, way), x)
    assert driver.read(memory, driver.probe) == [8, 9, 10, 11]


@pytest.mark.parametrize("way", WAYS)
def test_an_import_on_a_chosen_stream_waits_too(driver, memory, way, unfinished):
    x = unfinished()
    demo.cuda_add_into_on(0, still_filling(driver, memory, way), x)
    assert driver.read(memory, driver.stream) == [8, 9, 10, 11]


def run_a_steady_loop(driver, memory, way):
    """Each round overwrites the input, and lets go of the result while it is still being read."""
    results = [driver.make("cuMemAlloc_v2", 16) for _ in range(40)]
    producers = []
    with driver.never_blocking():
        for result in results:
            producers.append(still_filling(driver, memory, way))
            taken = export(demo.cuda_add_one(producers[-1]), stream=driver.stream)
            driver.call("cuMemcpyAsync", result, taken.tensor.data, 16, driver.stream)
            del taken
            driver.call("cuMemsetD32Async", memory, 0, 4, filling_stream(driver, way))
    for result in results:
        assert driver.read(result, driver.stream) == [8] * 4
        driver.call("cuMemFree_v2", result)
    return producers


@pytest.mark.parametrize("way", WAYS)
def test_a_loop_over_the_tensors_of_a_framework_never_blocks(driver, memory, way):
    producers = run_a_steady_loop(driver, memory, way)
    deadline = time.monotonic() + 30
    while any(getattr(producer, "deletions", 1) != 1 for producer in producers):
        assert time.monotonic() < deadline, "a deleter never ran"
        time.sleep(0.01)


def test_a_loop_over_our_own_results_never_blocks(driver, unfinished):
    zeros, x = demo.to_device(floats(4) * 0, "cuda:0"), unfinished()
    with driver.never_blocking():
        for _ in range(40):
            x = demo.cuda_add_one(demo.echo(x))
            demo.cuda_add_into(x, zeros)
    assert values(x) == [41, 42, 43, 44]


def test_a_consumer_that_holds_our_result_sees_a_later_write_in_place(driver, unfinished):
    x, ours = demo.to_device(floats(4), "cuda:0"), unfinished()
    held = export(ours, stream=-1)
    with driver.never_blocking():
        demo.cuda_add_into(ours, x)
    assert driver.read(held.tensor.data, driver.stream) == [1, 3, 5, 7]


@pytest.mark.parametrize("function", [demo.cuda_add_one, demo.echo])
def test_a_borrow_ends_with_the_call_though_the_deleter_waits(driver, memory, function, unfinished):
    x, producer = unfinished(), still_filling(driver, memory, "table")
    with driver.never_blocking():
        function(producer)
        demo.cuda_add_into(producer, x)
    assert driver.read(memory, driver.stream) == [8, 9, 10, 11]


def test_a_borrow_that_only_a_waiting_deleter_holds_is_no_conflict(driver, memory, unfinished):
    x, producer = unfinished(), still_filling(driver, memory, "table")
    demo.cuda_add_into(x, demo.echo(producer).__dlpack__(max_version=(1, 4)))
    demo.cuda_add_into(producer, x)
    assert driver.read(memory, driver.stream) == [15, 16, 17, 18]


@pytest.mark.parametrize("way", WAYS)
def test_no_stream_overwrites_an_argument_that_is_still_being_read(driver, memory, way):
    result = demo.to_device(still_filling(driver, memory, way), "cuda:0")
    driver.call("cuMemsetD32Async", memory, 0, 4, driver.probe)
    assert driver.read(memory, driver.probe) == [0] * 4
    assert values(result) == [7] * 4


def test_nor_one_that_is_read_through_an_earlier_result(driver, memory):
    view = demo.echo(still_filling(driver, memory, "table"))
    result = demo.to_device(view, "cuda:0")
    driver.call("cuMemsetD32Async", memory, 0, 4, driver.probe)
    assert driver.read(memory, driver.probe) == [0] * 4
    assert values(result) == [7] * 4


def test_an_old_driver_keeps_that_order_too(driver):
    if not driver.is_stand_in:
        pytest.skip("it needs the stand-in driver")
    run_python(f"""
        import os
        os.environ["CUDA_SIM_DRIVER_VERSION"] = "{CONTEXT_EVENTS_SINCE - 10}"
        from test_cuda import *
        driver = Driver()
        memory = driver.make("cuMemAlloc_v2", 16)
        test_no_stream_overwrites_an_argument_that_is_still_being_read(driver, memory, "table")
    """)


def test_a_capturing_stream_is_refused_both_ways_and_its_capture_survives(
    driver, memory, unfinished
):
    ours, producer = unfinished(), still_filling(driver, memory, "table")
    with driver.capturing():
        with pytest.raises(BufferError, match="capturing a graph"):
            export(ours, stream=driver.stream)
        with pytest.raises(BufferError, match="capturing a graph"):
            demo.cuda_add_one(producer)


def test_a_call_on_our_own_object_leaves_a_capture_beside_it_whole(driver):
    ours = demo.to_device(floats(4) * 0 + 7, "cuda:0")
    with driver.capturing():
        result = demo.cuda_add_one(ours)
    assert values(result) == [8] * 4


def test_nvrtc_is_found_in_its_wheel_with_nothing_preloaded(driver, monkeypatch):
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    kept = [folder for folder in folders if not os.path.exists(f"{folder}/libnvrtc.so.13")]
    monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(kept))
    printed = run_python("""
        import devbuf_demo as demo, numpy as np
        y = demo.cuda_add_one(demo.to_device(np.ones(2, np.float32), "cuda:0"))
        print(np.array(y))
    """)
    assert printed == "[2. 2.]\n"


def test_an_import_on_a_chosen_gpu_names_both_ordinals(memory, unfinished):
    with pytest.raises(TypeError, match="f32 on cuda:1, expected f32 on cuda:0"):
        demo.cuda_add_into_on(0, Producer(memory, [4], device=(CUDA, 1)).__dlpack__(), unfinished())


def test_overlapping_gpu_arguments_are_refused(memory):
    def half(byte_offset):
        return Producer(memory, [2], device=(CUDA, 0), byte_offset=byte_offset)

    with pytest.raises(BufferError, match="already borrowed"):
        demo.cuda_add_into(half(0), half(4))


def test_a_wrong_device_names_both_sides(unfinished):
    with pytest.raises(TypeError, match="f32 on cuda:0, expected f32 on cpu"):
        demo.total(unfinished())
    with pytest.raises(TypeError, match="f32 on cpu, expected f32 on cuda"):
        demo.cuda_add_one(torch.ones(4))


def test_pinned_memory_is_offered_as_cpu_and_comes_back_as_pinned():
    ours = demo.pinned_add_one(demo.to_device(floats(4), "cuda_pinned"))
    assert (ours.device, ours.__dlpack_device__()) == ("cuda_pinned:0", (CPU, 0))
    tensor = torch.from_dlpack(ours)
    assert (tensor.tolist(), tensor.data_ptr()) == ([1, 2, 3, 4], demo.address(ours))
    assert values(demo.pinned_add_one(tensor)) == [2, 3, 4, 5]
    assert tuple(export(ours, dl_device=(PINNED, 0), copy=False).tensor.device) == (PINNED, 0)


def test_the_host_cannot_overwrite_pinned_memory_that_is_read_through_a_result(driver):
    ours = demo.to_device(floats(4), "cuda_pinned")
    array = np.from_dlpack(ours)
    view = demo.echo(Producer(array.ctypes.data, [4], device=(PINNED, 0)))
    results = [demo.pinned_add_one(view) for _ in range(2)]
    array[:] = 9
    assert [values(result) for result in results] == [[1, 2, 3, 4]] * 2


def test_pageable_memory_is_not_taken_as_pinned():
    with pytest.raises(TypeError, match="pinned"):
        demo.pinned_add_one(floats(4))


def managed_result():
    return demo.managed_add_one(demo.to_device(floats(4), "cuda_managed"))


def test_managed_memory_is_offered_as_cuda_and_comes_back_as_managed(driver):
    ours = managed_result()
    assert (ours.device, ours.__dlpack_device__()) == ("cuda_managed:0", (CUDA, 0))
    managed = export(ours, stream=driver.stream)
    assert driver.read(managed.tensor.data, driver.stream) == [1, 2, 3, 4]
    relabelled = Producer(managed.tensor.data, [4], device=(CUDA, 0))
    assert values(demo.managed_add_one(relabelled)) == values(demo.cuda_add_one(ours))
    assert tuple(export(ours, dl_device=(MANAGED, 0), copy=False).tensor.device) == (MANAGED, 0)


@pytest.mark.parametrize(
    "take",
    [
        lambda ours: np.from_dlpack(ours, device="cpu", copy=False),
        lambda ours: np.from_dlpack(ours.offered_as("cuda_managed:0")),
        lambda ours: torch.from_dlpack(ours.offered_as("cpu")).numpy(),
    ],
    ids=["asked for as cpu", "under its own label", "offered as cpu"],
)
def test_managed_memory_is_complete_when_the_host_takes_it(take):
    ours = managed_result()
    array = take(ours)
    assert array.tolist() == [1, 2, 3, 4]
    assert array.ctypes.data == demo.address(ours)


def test_memory_that_is_offered_only_as_managed_is_a_cuda_argument():
    ours = demo.to_device(floats(4), "cuda_managed")
    like_cupy = Producer(demo.address(ours), [4], device=(MANAGED, 0))
    assert values(demo.cuda_add_one(like_cupy)) == [1, 2, 3, 4]


def test_managed_memory_is_one_borrow_under_every_label(unfinished):
    ours = managed_result()
    reader = demo.hold(ours)
    with pytest.raises(BufferError, match="already borrowed"):
        demo.cuda_add_into(ours, unfinished())
    del reader
    demo.cuda_add_into(ours, unfinished())
    assert demo.total(ours) == 20
