"""Host arrays changed by OpenCL kernels, and real `cl_mem`s exchanged with pyclesperanto."""

import ctypes as c
import weakref

import devbuf_demo as demo
import numpy as np
import pyclesperanto as cle
import pytest
import torch
from support import CPU, OPENCL, Producer, export, floats, run_python, skip


@pytest.fixture(autouse=True, scope="module")
def unified_device():
    try:
        probe = demo.to_device(floats(1), "opencl:0")
    except RuntimeError as error:
        skip(str(error))
    if probe.__dlpack_device__() != (CPU, 0):
        skip("opencl:0 does not share the host's memory")


def values(buffer):
    return np.from_dlpack(demo.to_device(buffer, "cpu")).tolist()


def test_a_numpy_array_is_changed_by_a_kernel_and_comes_back_at_its_address():
    array = floats(6).reshape(2, 3)
    result = demo.opencl_scale(array.T, 2)
    assert result.device == "opencl:0" and array.tolist() == [[0, 2, 4], [6, 8, 10]]
    back = np.from_dlpack(result)
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.T.strides)
    alive = weakref.ref(array.base)
    del array, result
    assert alive() is not None and back.tolist() == [[0, 6], [2, 8], [4, 10]]
    del back
    assert alive() is None


def test_a_pytorch_tensor_is_changed_by_a_kernel_and_comes_back_at_its_address():
    tensor = torch.arange(100_000, dtype=torch.float32)
    back = torch.from_dlpack(demo.opencl_scale(tensor[1:], 3))
    assert back.data_ptr() == tensor[1:].data_ptr()
    assert torch.equal(tensor, torch.arange(100_000) * 3.0)


def test_an_array_can_be_adopted_again_and_again():
    array = np.ones(4, np.float32)
    kept = [demo.opencl_scale(array, 2) for _ in range(5)]
    demo.opencl_scale(kept[0], 2)
    assert array.tolist() == [64] * 4


def test_an_array_with_gaps_is_refused_and_left_free():
    array = floats(4)
    with pytest.raises(BufferError, match="gaps"):
        demo.opencl_scale(array[::2], 2)
    demo.add_into(array, floats(4))
    assert array.tolist() == [0, 2, 4, 6]


def test_host_visible_memory_is_offered_as_cpu_unless_opencl_is_asked_for():
    ours = demo.to_device(floats(4), "opencl:0")
    assert repr(ours) == "Buffer(shape=(4,), dtype='float32', device='opencl:0', offered_as='cpu')"
    assert tuple(export(ours).tensor.device) == (CPU, 0)
    assert tuple(export(ours, dl_device=(OPENCL, 0), copy=False).tensor.device) == (OPENCL, 0)
    assert ours.offered_as("opencl:0").__dlpack_device__() == (OPENCL, 0)


def test_one_buffer_serves_as_an_opencl_argument_and_as_a_cpu_one():
    ours = demo.to_device(floats(4), "opencl:0")
    demo.opencl_add_into(ours, demo.opencl_add_one(ours))
    demo.add_into(ours.offered_as("opencl:0"), floats(4))
    assert values(ours) == [1, 4, 7, 10]


def test_a_kernel_is_refused_while_the_host_has_an_array_over_the_memory():
    ours, ones = demo.to_device(floats(4), "opencl:0"), demo.to_device(floats(4), "opencl:0")
    array = np.from_dlpack(ours)
    with pytest.raises(BufferError):
        demo.opencl_add_into(ours, ones)
    assert demo.total(demo.echo(ours)) == 6
    del array
    demo.opencl_add_into(ours, ones)
    assert values(ours) == [0, 2, 4, 6]


def test_a_host_array_is_not_a_cl_mem():
    with pytest.raises(TypeError, match="f32 on cpu, expected f32 on opencl"):
        demo.opencl_add_one(floats(4))


def test_a_cl_mem_and_its_host_address_are_one_borrow():
    array = floats(4)
    ours, other = demo.opencl_scale(array, 1), demo.to_device(floats(4), "opencl:0")
    reader = demo.hold(array)
    with pytest.raises(BufferError, match="already borrowed"):
        demo.opencl_add_into(ours, other)
    del reader
    demo.opencl_add_into(ours, other)
    assert values(ours) == [0, 2, 4, 6]


def test_pyclesperanto_lends_a_cl_mem_and_takes_one():
    theirs = cle.push(floats(6).reshape(2, 3))
    demo.opencl_add_into(theirs, cle.push(np.ones((2, 3), np.float32)))
    assert cle.pull(theirs).tolist() == [[1, 2, 3], [4, 5, 6]]

    ours = demo.opencl_add_one(theirs).offered_as("opencl:0")
    taken = cle.Array.from_dlpack(ours, copy=False)
    assert demo.address(taken) == demo.address(ours) != demo.address(theirs)
    assert cle.pull(cle.add_image_and_scalar(taken, scalar=1)).tolist() == [[3, 4, 5], [6, 7, 8]]


def test_a_cl_mem_with_no_host_address_is_never_mapped_and_so_has_one_key():
    ours = demo.echo(cle.push(floats(4)))
    assert ours.__dlpack_device__() == (OPENCL, 0)
    assert np.from_dlpack(ours, device="cpu").tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match="no fixed host address"):
        np.from_dlpack(ours, device="cpu", copy=False)
    with pytest.raises(BufferError, match="would need a copy"):
        ours.offered_as("cpu")
    with pytest.raises(TypeError, match="on opencl:0, expected f32 on cpu"):
        demo.total(ours)


def test_cl_mems_of_two_contexts_are_not_mixed():
    with pytest.raises(TypeError, match="context"):
        demo.opencl_add_into(cle.push(floats(4)), demo.to_device(floats(4), "opencl:0"))


def test_a_sub_buffer_is_borrowed_by_its_place_in_the_root():
    theirs = cle.push(floats(512))
    root = demo.address(theirs)
    opencl = c.CDLL("libOpenCL.so.1")
    opencl.clCreateSubBuffer.restype = c.c_void_p
    read_write, region = c.c_uint64(1), 0x1220
    second_half = (c.c_size_t * 2)(1024, 1024)
    half = opencl.clCreateSubBuffer(c.c_void_p(root), read_write, region, second_half, None)

    def part(memory, byte_offset=0):
        return Producer(memory, [256], device=(OPENCL, 0), byte_offset=byte_offset)

    for overlapping in part(root, 4), part(root, 1024), part(half):
        with pytest.raises(BufferError, match="already borrowed"):
            demo.opencl_add_into(part(half), overlapping)
    demo.opencl_add_into(part(half), part(root))
    opencl.clReleaseMemObject(c.c_void_p(half))
    assert cle.pull(theirs)[256:].tolist() == list(range(256, 768, 2))


def test_pytorch_survives_an_opencl_capsule_and_the_interpreter_exits_with_work_alive():
    printed = run_python("""
        import weakref, devbuf_demo as demo, numpy as np, pytest, torch

        array = np.ones(4, np.float32)
        alive = weakref.ref(array)
        with pytest.raises(RuntimeError):
            torch.from_dlpack(demo.opencl_scale(array, 2).offered_as("opencl:0"))
        del array
        kept = torch.from_dlpack(demo.opencl_scale(torch.ones(2), 2))
        print(alive(), kept.tolist())
    """)
    assert printed == "None [2.0, 2.0]\n"
