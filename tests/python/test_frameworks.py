"""Both directions against each real framework, over dtypes and layouts."""

import devbuf_demo as demo
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
import torch
import tvm_ffi
import warp
from support import floats, run_python

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REALS = ["float16", "float32", "float64"]
COMMON = [*INTEGERS, *REALS, "bool", "complex64", "complex128"]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]

LAYOUTS = {
    "row-major": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "stepped": lambda a: a[:, ::2, 1::2],
    "offset": lambda a: a[1:],
    "reversed": lambda a: a[::-1, :, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[0, :, :1], (2, 3, 5)),
    "rank 0": lambda a: a[1, 2, 3, ...],
    "rank 7": lambda a: a.reshape(1, 2, 1, 3, 2, 2, 1),
    "empty": lambda a: a[:, :0],
}

CONSUMERS = {
    "numpy": np.from_dlpack,
    "torch": lambda x: torch.from_dlpack(x).numpy(),
    "jax": lambda x: np.asarray(jnp.from_dlpack(x)),
    "tvm-ffi": lambda x: np.from_dlpack(tvm_ffi.from_dlpack(x)),
}


def block(dtype="float32"):
    return np.arange(24).reshape(2, 3, 4).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", COMMON)
def test_numpy_comes_back_with_its_address_and_strides(dtype, layout):
    array = LAYOUTS[layout](block(dtype))
    back = np.from_dlpack(demo.echo(array))
    np.testing.assert_array_equal(back, array, strict=True)
    if array.size:
        assert back.ctypes.data == array.ctypes.data and not back.flags.writeable
        moving = [axis for axis, length in enumerate(array.shape) if length > 1]
        assert [back.strides[axis] for axis in moving] == [array.strides[axis] for axis in moving]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_typed_argument_reads_every_layout(layout):
    array = LAYOUTS[layout](block())
    assert demo.total(array) == array.sum()


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "broadcast"])
def test_a_write_reaches_only_the_elements_of_its_view(layout):
    ours, expected = block(), block()
    view = LAYOUTS[layout](ours)
    addend = floats(view.size).reshape(view.shape)
    demo.add_into(view, addend)
    LAYOUTS[layout](expected)[...] += addend
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("dtype", COMMON + NARROW)
@pytest.mark.parametrize(
    "view",
    [lambda t: t, lambda t: t.mT, lambda t: t[1:, ::2], lambda t: t[0, 0].expand(3, 4)],
    ids=["row-major", "transposed", "stepped", "expanded"],
)
def test_pytorch_comes_back_with_its_address_and_strides(dtype, view):
    tensor = view(torch.from_numpy(block()).to(getattr(torch, dtype)))
    back = torch.from_dlpack(demo.echo(tensor))
    assert (back.dtype, back.shape) == (tensor.dtype, tensor.shape)
    assert (back.data_ptr(), back.stride()[1:]) == (tensor.data_ptr(), tensor.stride()[1:])
    assert torch.equal(back.to(torch.complex128), tensor.to(torch.complex128))


@pytest.mark.parametrize("dtype", [*COMMON, "bfloat16"])
def test_the_dtype_has_the_name_that_the_frameworks_use(dtype):
    assert demo.echo(torch.zeros(1, dtype=getattr(torch, dtype))).dtype == dtype


def test_packed_fp4_passes_through():
    tensor = torch.arange(8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    back = torch.from_dlpack(demo.echo(tensor))
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())


@pytest.mark.parametrize("dtype", COMMON + NARROW)
def test_jax_comes_back_with_its_address(dtype):
    array = jnp.asarray(block()).astype(dtype)
    back = jnp.from_dlpack(demo.echo(array))
    assert back.unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    assert back.dtype == array.dtype and jnp.array_equal(back, array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_jax_converts_a_buffer_of_any_layout(layout):
    array = LAYOUTS[layout](block())
    ours = demo.echo(array)
    np.testing.assert_array_equal(jnp.asarray(ours), array, strict=True)
    assert jnp.array([ours, ours])[1].sum() == array.sum()


@pytest.mark.parametrize("dtype", COMMON + NARROW)
def test_jax_converts_a_buffer_of_any_dtype(dtype):
    array = jnp.asarray(block()).astype(dtype)
    back = jnp.asarray(demo.echo(array))
    assert back.dtype == array.dtype and jnp.array_equal(back, array)


@pytest.mark.parametrize("device", ["cpu", "cuda_pinned:0", "opencl:0"])
def test_an_array_that_jax_converted_does_not_change_with_the_buffer(device):
    ours = demo.to_device(floats(3), device)
    converted = jnp.asarray(ours)
    demo.scale(ours, 2)
    assert (converted.tolist(), np.array(ours).tolist()) == ([0, 1, 2], [0, 2, 4])


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "bool", "complex64"])
def test_mlx_goes_both_ways(dtype):
    ours = demo.echo(mx.array(block(dtype)).transpose(2, 0, 1))
    expected = block(dtype).transpose(2, 0, 1)
    np.testing.assert_array_equal(np.from_dlpack(ours), expected, strict=True)
    np.testing.assert_array_equal(np.array(mx.from_dlpack(ours)), expected, strict=True)


def test_an_mlx_array_that_is_not_yet_evaluated_is_read():
    assert demo.total(mx.arange(4.0) * 2) == 12


def test_onnxruntime_runs_a_model_from_and_to_rust_memory():
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["x"], ["y"])], "neg", [x], [y])
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    ours = demo.arange(4)
    value = onnxruntime.OrtValue.from_dlpack(ours)
    (result,) = session.run_with_ort_values(["y"], {"x": value})
    assert (value.data_ptr(), result.data_ptr()) == (demo.address(ours), demo.address(result))
    assert demo.total(result) == -6


@pytest.mark.parametrize("dtype", [*INTEGERS, *REALS])
def test_warp_goes_both_ways_without_a_copy(dtype):
    ours = demo.to_device(block(dtype), "cpu")
    warp.init()
    theirs = warp.from_dlpack(ours)
    assert theirs.ptr == demo.address(ours) == demo.address(theirs)
    back = np.from_dlpack(demo.echo(theirs.transpose((2, 0, 1))))
    np.testing.assert_array_equal(back, block(dtype).transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, *REALS])
def test_a_pyarrow_slice_enters_at_its_offset(dtype):
    array = pa.array(np.arange(8).astype(dtype))
    ours = demo.echo(array.slice(3))
    back = np.from_dlpack(ours)
    assert ours.dtype == dtype
    assert back.ctypes.data == array.buffers()[1].address + 3 * back.itemsize
    assert back.tolist() == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("dtype", [*INTEGERS, *REALS])
def test_pyarrow_takes_a_buffer(dtype):
    ours = demo.to_device(np.arange(8).astype(dtype), "cpu")
    array = pa.Array.from_dlpack(ours)
    assert array.buffers()[1].address == demo.address(ours)
    assert array.to_pylist() == list(range(8))


@pytest.mark.filterwarnings("ignore:Exporting an unversioned")
def test_a_refusal_by_the_producer_reaches_the_caller():
    with pytest.raises(TypeError, match="null"):
        demo.echo(pa.array([1.0, None]))
    with pytest.raises(BufferError, match="torch.strided"):
        demo.echo(torch.eye(2).to_sparse())


@pytest.mark.parametrize("dtype", COMMON)
@pytest.mark.parametrize("layout", ["row-major", "transposed", "stepped", "rank 0"])
def test_tvm_ffi_comes_back_with_its_address(dtype, layout):
    array = LAYOUTS[layout](block(dtype))
    back = tvm_ffi.from_dlpack(demo.echo(tvm_ffi.from_dlpack(array)))
    assert back.data_ptr() == array.ctypes.data
    np.testing.assert_array_equal(np.from_dlpack(back), array, strict=True)


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("dtype", COMMON)
def test_rust_memory_is_taken_without_a_copy(consumer, dtype):
    ours = demo.to_device(block(dtype), "cpu")
    taken = CONSUMERS[consumer](ours)
    assert taken.ctypes.data == demo.address(ours)
    del ours
    np.testing.assert_array_equal(taken, block(dtype), strict=True)


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_buffers_are_taken(consumer, shape):
    array = np.ones(shape, np.float32)
    taken = CONSUMERS[consumer](demo.to_device(array, "cpu"))
    np.testing.assert_array_equal(taken, array, strict=True)


@pytest.mark.parametrize("wrap", [torch.from_numpy, tvm_ffi.from_dlpack])
def test_other_frameworks_are_written_in_place(wrap):
    array = floats(3)
    demo.add_into(wrap(array), jnp.ones(3, "float32"))
    demo.add_into(wrap(array), pa.array(floats(3)))
    assert array.tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    "wrap",
    [
        jnp.asarray,
        pa.array,
        mx.array,
        onnxruntime.OrtValue.ortvalue_from_numpy,
        lambda array: warp.array(array, device="cpu"),
    ],
)
def test_immutable_arrays_are_not_written(wrap):
    with pytest.raises(BufferError, match="read-only"):
        demo.add_into(wrap(floats(3)), floats(3))


def test_a_tensor_that_is_reshaped_in_place_later_keeps_its_shape():
    tensor = torch.zeros(2, 3)
    ours = demo.echo(tensor)
    tensor.t_().unsqueeze_(0)
    assert np.from_dlpack(ours).shape == ours.shape == (2, 3)


def test_lazy_conjugation_and_negation_are_refused():
    conjugate = torch.tensor([1 + 2j]).conj()
    with pytest.raises(BufferError, match="resolve_conj"):
        demo.echo(conjugate)
    with pytest.raises(BufferError, match="resolve_neg"):
        demo.total(conjugate.imag)
    with pytest.raises(BufferError, match="resolve_neg"):
        demo.total(conjugate.repeat(2, 3).conj().imag)
    assert demo.total(conjugate.imag.resolve_neg()) == -2


def test_lazy_negation_is_refused_without_the_c_table_too():
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    with pytest.raises(BufferError, match="resolve_neg"):
        demo.total(torch.tensor([1j, 2j]).conj().imag.as_subclass(Older))


def test_a_parameter_is_read_but_not_written_behind_autograd():
    weights = torch.nn.Parameter(torch.ones(3))
    assert demo.total(weights) == 3
    with pytest.raises(BufferError, match="detach"):
        demo.add_into(weights, floats(3))
    demo.add_into(weights.detach(), floats(3))
    assert weights.tolist() == [1, 2, 3]


def test_pytorch_survives_negative_strides():
    # In a process of its own, as a failure would end it.
    printed = run_python("""
        import devbuf_demo as demo, pytest, torch
        from support import floats

        backwards = demo.echo(floats(3)[::-1])
        print(torch.from_dlpack(backwards).tolist())
        with pytest.raises(BufferError, match="negative strides"):
            torch.from_dlpack(backwards, copy=False)
    """)
    assert printed == "[2.0, 1.0, 0.0]\n"
