"""How an argument is asked for its tensor, and what is refused."""

import devbuf_demo as demo
import numpy as np
import pytest
from support import (
    CPU,
    IS_COPIED,
    MANAGED,
    PINNED,
    ROCM,
    Producer,
    capsule_name,
    export,
    floats,
    new_capsule,
    with_table,
)


def test_a_wrong_dtype_names_both_sides():
    with pytest.raises(TypeError, match=r"SharedBuffer<f32, Cpu>.*f64 on cpu, expected f32 on cpu"):
        demo.total(np.zeros(3))
    with pytest.raises(TypeError, match=r" Buffer<f32, Cpu>.*i32 on cpu, expected f32 on cpu"):
        demo.add_into(np.zeros(3, np.int32), floats(3))


@pytest.mark.parametrize("kind", [Producer, with_table()], ids=["method", "table"])
def test_a_wrong_device_names_both_sides_and_loses_nothing(kind):
    producer = kind(0x1000, [3], device=(ROCM, 1))
    with pytest.raises(TypeError, match="f32 on rocm:1, expected f32 on cpu"):
        demo.total(producer)
    assert producer.deletions == producer.exports > 0


@pytest.mark.parametrize("value", [None, [1.0], "text"])
def test_an_object_that_is_no_tensor_is_a_type_error(value):
    with pytest.raises(TypeError, match="__dlpack__"):
        demo.echo(value)


def test_a_method_that_returns_no_capsule_is_a_type_error():
    class Wrong:
        def __dlpack__(self, **_):
            return 7

    with pytest.raises(TypeError, match="returned int, expected a capsule"):
        demo.echo(Wrong())


def test_a_capsule_of_another_name_is_left_alone():
    name = b"something_else"
    capsule = new_capsule(0x1000, name, None)
    with pytest.raises(TypeError, match="something_else"):
        demo.echo(capsule)
    assert capsule_name(capsule) == name


def test_a_shape_that_does_not_fit_is_a_value_error():
    with pytest.raises(ValueError, match=r"\[4\]"):
        demo.add_into(floats(3), floats(4))


def test_an_allocation_that_fails_is_a_memory_error():
    with pytest.raises(MemoryError):
        demo.arange(1 << 60)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_is_consumed_once(max_version):
    capsule = floats(4).__dlpack__(max_version=max_version)
    name = capsule_name(capsule)
    assert demo.total(capsule) == 6
    assert capsule_name(capsule) == b"used_" + name
    with pytest.raises(BufferError, match="already consumed"):
        demo.total(capsule)


def test_an_older_producer_is_asked_again_with_fewer_keywords():
    array = floats(4)

    class BeforeVersions:
        def __dlpack__(self, stream=None):
            return array.__dlpack__()

    class VersionedButDeaf:
        def __dlpack__(self):
            return array.__dlpack__(max_version=(1, 0))

    assert demo.total(BeforeVersions()) == 6
    with pytest.raises(BufferError, match="legacy"):
        demo.add_into(BeforeVersions(), floats(4))
    demo.add_into(VersionedButDeaf(), floats(4))
    assert array.tolist() == [0, 2, 4, 6]


def test_a_writable_argument_forbids_a_copy():
    producer = Producer(floats(2), [2])
    demo.add_into(producer, floats(2))
    assert producer.requests == [{"max_version": (1, 4), "copy": False}]


def test_a_copy_that_could_not_be_forbidden_is_not_written():
    class Copying(Producer):
        def __dlpack__(self, max_version=None):
            return super().__dlpack__()

    producer = Copying(floats(2), [2], flags=IS_COPIED)
    with pytest.raises(BufferError, match="copy=False"):
        demo.add_into(producer, floats(2))
    assert demo.total(producer) == 1 and producer.deletions == 2


def test_the_capsule_decides_the_device_and_not_the_announcement():
    producer = Producer(floats(4), [4])
    producer.device = (ROCM, 0)
    assert demo.echo(producer).device == "cpu"


def test_pinned_memory_is_host_memory():
    assert demo.total(Producer(floats(4), [4], device=(PINNED, 0))) == 6


@pytest.mark.parametrize("flags", [0, IS_COPIED])
def test_another_label_is_asked_for_but_a_copy_is_not_accepted(flags):
    array = floats(4)

    class Managed(Producer):
        def __dlpack__(self, dl_device=None, copy=None, **keywords):
            if dl_device is None:
                return super().__dlpack__(**keywords)
            assert (dl_device, copy) == ((CPU, 0), False)
            return Producer(array, [4], flags=flags).__dlpack__()

    producer = Managed(array, [4], device=(MANAGED, 0))
    if flags:
        with pytest.raises(TypeError, match="cuda_managed:0, expected f32 on cpu"):
            demo.total(producer)
    else:
        assert demo.total(producer) == 6
    assert producer.deletions == producer.exports


@pytest.mark.parametrize(
    ("field", "producer"),
    [
        ("version", Producer(floats(1), [1], version=(2, 0))),
        ("shape", Producer(floats(1), [-1])),
        ("strides", Producer(floats(1), [3], [1 << 62])),
        ("data", Producer(None, [1])),
        ("ndim", Producer(floats(1), [1] * 65)),
    ],
)
def test_a_malformed_tensor_names_its_field_and_is_deleted_once(field, producer):
    with pytest.raises(BufferError, match=f"`{field}`"):
        demo.echo(producer)
    assert producer.deletions == 1


def test_misaligned_memory_is_refused_when_typed_and_passed_on_when_not():
    array = np.frombuffer(bytearray(17), np.float32, offset=1)
    with pytest.raises(BufferError, match="not aligned"):
        demo.total(array)
    assert np.from_dlpack(demo.echo(array)).ctypes.data == array.ctypes.data


@pytest.mark.parametrize(("device", "dtype"), [((ROCM, 2), (2, 32, 1)), ((99, 0), (77, 24, 3))])
def test_an_unknown_device_or_dtype_passes_through(device, dtype):
    producer = Producer(0x1000, [2, 3], [1, 2], device=device, dtype=dtype)
    ours = demo.echo(producer)
    managed = export(ours)
    tensor = managed.tensor
    assert ours.__dlpack_device__() == tuple(tensor.device) == device
    assert (tensor.code, tensor.bits, tensor.lanes) == dtype
    assert (tensor.data, tensor.shape[:2], tensor.strides[:2]) == (0x1000, [2, 3], [1, 2])
    del ours, managed, tensor
    assert producer.deletions == 1


def test_rocm_is_asked_for_its_default_stream_by_its_own_number():
    producer = Producer(0x1000, [2], device=(ROCM, 0))
    demo.echo(producer)
    assert producer.requests[0]["stream"] == 0


@pytest.mark.parametrize("newer_first", [False, True])
def test_the_c_table_is_preferred_to_the_method(newer_first):
    producer = with_table(newer_first=newer_first)(floats(4), [4])
    assert [demo.total(producer), demo.total(producer)] == [6, 6]
    assert (producer.requests, producer.deletions) == ([], 2)
