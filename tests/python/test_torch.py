"""PyTorch's unusual tensors, and its autograd."""

import devbuf_demo as demo
import numpy as np
import pytest
import torch
from support import floats, run_python
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils.dlpack import ReadOnlyTensorWrapper, to_dlpack

pytestmark = pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")


class Wrapper(torch.Tensor):
    """A subclass with no storage, as DTensor and quantised weights are."""

    @staticmethod
    def __new__(cls, offset):
        return torch.Tensor._make_wrapper_subclass(cls, [4], [1], storage_offset=offset)

    @classmethod
    def __torch_dispatch__(cls, *_args, **_keywords):
        raise NotImplementedError


class WrapperWithoutTable(Wrapper):
    __dlpack_c_exchange_api__ = None


class Forwarding:
    def __init__(self, inner):
        self.__dlpack__ = inner.__dlpack__


def fake(offset, device="cpu"):
    with FakeTensorMode():
        return torch.empty(offset + 4, device=device).as_strided([4], [1], offset)


def freed(offset):
    tensor = torch.empty(offset + 4)[offset:]
    tensor.untyped_storage().resize_(0)
    return tensor


def assert_refused(tensor):
    for call in demo.total, demo.echo, demo.hold_mut, demo.cuda_add_one:
        with pytest.raises(BufferError, match="no storage of its own"):
            call(tensor)


# The last lands on memory that exists, so no test of the address can tell.
TARGET = floats(4)
OFFSETS = [0, 2, 1 << 28, TARGET.ctypes.data // 4]


@pytest.mark.parametrize("offset", OFFSETS, ids=["0", "2", "large", "mapped"])
@pytest.mark.parametrize(
    "make",
    [
        Wrapper,
        WrapperWithoutTable,
        fake,
        lambda offset: fake(offset, "cuda"),
        lambda offset: torch.empty(offset + 4, device="meta")[offset:],
        lambda offset: torch._efficientzerotensor(offset + 4)[offset:],
    ],
    ids=["wrapper", "no table", "fake", "fake cuda", "meta", "zero"],
)
def test_a_tensor_with_no_storage_is_refused_at_any_offset(make, offset):
    assert_refused(make(offset))


@pytest.mark.parametrize("offset", [0, 2, 1 << 20])
def test_a_tensor_whose_storage_was_freed_is_refused(offset):
    assert_refused(freed(offset))


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad, torch.func.functionalize])
def test_a_tensor_inside_a_transform_is_refused(transform):
    def function(x):
        assert_refused(x[2:])
        return x.sum()

    transform(function)(torch.ones(4, 4))


@pytest.mark.parametrize("hide", [to_dlpack, Forwarding])
@pytest.mark.parametrize("offset", [2, 1 << 36])
def test_a_capsule_or_a_wrapper_that_points_at_nothing_is_refused(hide, offset):
    with pytest.raises(BufferError, match="no storage of its own"):
        demo.total(hide(Wrapper(offset)))


def test_a_dtensor_is_refused_and_its_local_part_is_taken():
    printed = run_python("""
        import devbuf_demo as demo, pytest, torch, torch.distributed as dist
        from torch.distributed.tensor import Replicate, distribute_tensor, init_device_mesh

        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        x = distribute_tensor(torch.arange(6.0), init_device_mesh("cpu", (1,)), [Replicate()])
        for part in x, x[2:]:
            with pytest.raises(BufferError, match="DTensor that has no storage.*to_local"):
                demo.total(part)
        print(demo.total(x[2:].to_local()))
        dist.destroy_process_group()
    """)
    assert printed == "14.0\n"


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_a_read_only_wrapper_is_read_with_any_strides(dtype):
    x = torch.arange(6).to(dtype).reshape(2, 3)
    for view in x, x.T, x[1, 1]:
        back = torch.from_dlpack(demo.echo(ReadOnlyTensorWrapper(view)))
        assert back.data_ptr() == view.data_ptr() and torch.equal(back, view)


def test_a_read_only_wrapper_is_not_written_and_hides_nothing():
    with pytest.raises(BufferError, match="read-only"):
        demo.scale(ReadOnlyTensorWrapper(torch.ones(2, 3).T), 2)
    with pytest.raises(BufferError, match="resolve_neg"):
        demo.total(ReadOnlyTensorWrapper(torch.tensor([1j, 2j]).conj().imag))
    with pytest.raises(RuntimeError, match="only supports DLPack"):
        ReadOnlyTensorWrapper(torch.ones(2)).sum()


def test_a_subclass_is_not_asked_about_its_own_tensor():
    class Lying(torch.Tensor):
        def is_neg(self):
            return False

    with pytest.raises(BufferError, match="resolve_neg"):
        demo.total(torch.tensor([1j, 2j]).conj().imag.as_subclass(Lying))


@pytest.mark.parametrize("view", [lambda t: t, lambda t: t[1:], lambda t: t.detach()])
def test_writing_a_saved_tensor_fails_the_backward_pass(view):
    weights, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weights * x).sum()
    demo.scale(view(x), 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_reading_or_a_refused_write_leaves_the_version_alone():
    x, wide = torch.ones(3), torch.ones(3, dtype=torch.float64)
    demo.add_into(floats(3), x)
    with pytest.raises(TypeError):
        demo.scale(wide, 2)
    assert x._version == wide._version == 0


def test_an_inference_tensor_has_no_version_and_is_written():
    with torch.inference_mode():
        x = torch.ones(2)
        demo.scale(x, 2)
    assert np.from_dlpack(x).tolist() == [2, 2]


def test_negative_strides_behind_a_wrapper_raise():
    # In a process of its own, as PyTorch 2.13 aborts.
    run_python("""
        import devbuf_demo as demo, pytest, torch
        from support import floats

        class Forwarding:
            def __init__(self, inner):
                self.inner = inner
                self.__dlpack_device__ = inner.__dlpack_device__

            def __dlpack__(self, **keywords):
                return self.inner.__dlpack__(**keywords)

        with pytest.raises(RuntimeError, match="strides"):
            torch.from_dlpack(Forwarding(demo.echo(floats(3)[::-1])))
    """)
