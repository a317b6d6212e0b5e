"""A registered backend from an outside crate, as Python sees it."""

import numpy as np
import pytest
import torch
from devbuf_ops import add_into, negate, pass_on, to_vulkan

VALUES = np.array([1, 2, 3], np.float32)


def test_device_memory_is_an_argument_typed_or_not():
    x = to_vulkan(VALUES, "vulkan:0")
    assert x.__dlpack_device__() == (7, 0)
    for _ in range(3):
        x = negate(x)
    assert pass_on(x)[0] == "[-1. -2. -3.] on vulkan:0"
    assert pass_on(x.__dlpack__(max_version=(1, 0)))[0] == "[-1. -2. -3.] on vulkan:0"
    assert np.array(x, copy=True).tolist() == [-1, -2, -3]
    with pytest.raises(TypeError, match="on cpu, expected f32 on vulkan"):
        negate(VALUES.copy())


def test_host_visible_memory_reaches_numpy_and_torch_without_a_copy():
    x = to_vulkan(VALUES, "vulkan_host")
    assert (x.device, x.__dlpack_device__()) == ("vulkan:0", (1, 0))
    array, tensor = np.from_dlpack(x), torch.from_dlpack(x)
    assert array.ctypes.data == tensor.data_ptr()
    tensor[0] = 10
    add_into(x, VALUES)
    negate(x)
    assert array.tolist() == tensor.tolist() == [-11, -4, -6]


def test_a_handle_and_an_address_of_one_memory_are_one_borrow():
    x = to_vulkan(VALUES, "vulkan_host")
    for out in [x, x.offered_as("vulkan:0").__dlpack__(max_version=(1, 0))]:
        with pytest.raises(BufferError, match="already borrowed"):
            add_into(out, np.from_dlpack(x))
