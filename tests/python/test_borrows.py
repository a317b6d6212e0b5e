"""The borrow checker."""

import importlib.util
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import devbuf_demo as demo
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided
from support import IS_COPIED, PINNED, ROCM, Producer, floats


def is_refused(function, *arguments):
    try:
        function(*arguments)
    except BufferError as error:
        assert "already borrowed" in str(error)
        return True
    return False


@pytest.mark.parametrize(
    "pair",
    [
        lambda a: (a, a),
        lambda a: (a[:5], a[3:]),
        lambda a: (a[3:0:-1], a[:3]),
        lambda a: (a[7:], a[7:]),
        lambda a: (a, torch.from_numpy(a)),
        lambda a: (a, Producer(a, [8], device=(PINNED, 0))),
        lambda a: (Producer(a, [4], byte_offset=12), a[:4]),
    ],
    ids=["same", "partly", "reversed", "one element", "frameworks", "labels", "byte offset"],
)
def test_overlapping_arguments_are_refused_and_leave_no_borrow(pair):
    array = floats(8)
    assert is_refused(demo.add_into, *pair(array))
    assert array.tolist() == list(range(8))
    assert not is_refused(demo.hold_mut, array)


def test_neighbouring_ranges_of_one_array_are_fine():
    array = floats(6)
    demo.add_into(array[:3], array[3:])
    demo.add_into(array[:2:-1], array[2::-1])
    assert array.tolist() == [3, 5, 7, 6, 9, 12]


def test_an_empty_view_conflicts_with_nothing():
    array = floats(6)
    _writer = demo.hold_mut(array)
    assert not is_refused(demo.add_into, array[2:2], array[2:2])


@pytest.mark.parametrize(
    "out",
    [as_strided(floats(4), (2, 3), (4, 4)), torch.zeros(3).expand(2, 3)],
    ids=["windows", "expanded"],
)
def test_strides_that_overlap_themselves_are_not_written(out):
    with pytest.raises(BufferError, match="elements overlap"):
        demo.add_into(out, np.ones((2, 3), np.float32))


def test_read_only_memory_is_not_written():
    array = floats(3)
    array.flags.writeable = False
    for out in array, demo.shared_arange(3):
        with pytest.raises(BufferError):
            demo.add_into(out, floats(3))
    assert demo.total(array) == 3


def test_readers_share_and_a_writer_waits_for_the_last():
    array = floats(4)
    first, second = demo.hold(array), demo.echo(array)
    exported = np.from_dlpack(second)
    del first, second
    assert is_refused(demo.hold_mut, array[3:])
    del exported
    assert not is_refused(demo.hold_mut, array)


def test_a_writer_that_rust_keeps_shuts_out_everyone():
    array = floats(4)
    writer = demo.hold_mut(array[1:3])
    assert is_refused(demo.total, array) and is_refused(demo.echo, array)
    assert is_refused(demo.hold_mut, array[2:])
    del writer
    assert demo.total(array) == 6


def test_a_claim_of_uniqueness_does_not_escape_the_check():
    array = floats(4)
    _reader = demo.echo(array)
    assert is_refused(demo.hold_mut, Producer(array, [4], flags=IS_COPIED))


def test_memory_with_no_backend_is_borrowed_by_its_address():
    array = floats(4)
    _reader = demo.echo(Producer(array, [4], device=(ROCM, 0)))
    assert is_refused(demo.hold_mut, array)


@pytest.mark.parametrize(
    "make",
    [demo.shared_arange, lambda n: demo.echo(floats(n)), lambda n: demo.freeze(floats(n))],
    ids=["owned", "imported", "lent"],
)
def test_memory_that_loses_its_flag_in_pytorch_does_not_come_back_writable(make):
    tensor = torch.from_dlpack(make(4))
    assert is_refused(demo.add_into, tensor, floats(4))
    assert is_refused(demo.hold_mut, tensor.numpy()[1:])
    assert demo.total(tensor) == 6


def test_a_copy_of_read_only_memory_is_writable():
    array = np.from_dlpack(demo.shared_arange(3), copy=True)
    demo.add_into(array, floats(3))
    assert array.tolist() == [0, 2, 4]


def test_a_returned_buffer_is_checked_like_any_other_memory():
    ours = demo.arange(3)
    tensor = torch.from_dlpack(ours)
    assert is_refused(demo.add_into, ours, ours) and is_refused(demo.add_into, tensor, ours)
    demo.add_into(ours, floats(3))
    demo.add_into(tensor, floats(3))
    assert tensor.tolist() == [0, 3, 6]


def test_returning_a_writable_argument_ends_its_borrow():
    array = floats(3)
    first = demo.scale(array, 2)
    second = demo.scale(first, 2)
    writer = demo.hold_mut(array)
    # Their own borrows are over, and freeing them must not end another.
    del first, second
    assert is_refused(demo.total, array)
    del writer
    assert array.tolist() == [0, 4, 8]


def test_returning_it_read_only_leaves_a_shared_borrow():
    array = floats(3)
    frozen = demo.freeze(array)
    assert demo.total(array) == demo.total(frozen) == 3
    assert is_refused(demo.hold_mut, array)
    del frozen
    assert not is_refused(demo.hold_mut, array)


def test_a_call_that_released_the_gil_still_holds_its_borrow():
    array = floats(4)
    with ThreadPoolExecutor(1) as pool:

        def fill_when_free():
            while is_refused(demo.slow_fill, array, 7, 300):
                pass

        call = pool.submit(fill_when_free)
        # This thread could not run during the call if the call kept the GIL.
        while not is_refused(demo.count, array):
            assert not call.done()
        call.result()
    assert array.tolist() == [7] * 4


def test_random_borrows_agree_with_a_model():
    chance, array, held, refusals = random.Random(5), floats(4096), [], 0
    for _ in range(4000):
        start, writes = chance.randrange(4096), chance.random() < 0.4
        end = min(4096, start + chance.randint(1, 1 << chance.randrange(10)))
        conflicts = any(s < end and start < e and (writes or w) for s, e, w, _ in held)
        try:
            borrow = (demo.hold_mut if writes else demo.hold)(array[start:end])
        except BufferError:
            refusals += 1
            assert conflicts
        else:
            assert not conflicts
            held.append((start, end, writes, borrow))
            del borrow
        if len(held) > 25:
            held.pop(chance.randrange(len(held)))
    assert 500 < refusals < 3500


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A copy of the extension, which like a separate build has statics and types of its own."""
    path = shutil.copy(demo.__file__, tmp_path_factory.mktemp("other"))
    spec = importlib.util.spec_from_file_location("devbuf_demo", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.Buffer is not demo.Buffer
    return module


def test_two_extensions_see_the_borrows_of_each_other(other):
    array = floats(4)
    for holder, asker in (demo, other), (other, demo):
        writer = holder.hold_mut(array)
        assert is_refused(asker.total, array)
        del writer
        assert is_refused(asker.hold_mut, torch.from_dlpack(holder.shared_arange(4)))
        assert asker.total(array) == 6


def test_two_extensions_take_the_buffers_of_each_other(other):
    ours = demo.arange(3)
    other.add_into(ours, other.arange(3))
    assert np.from_dlpack(demo.echo(other.echo(ours))).tolist() == [0, 2, 4]
