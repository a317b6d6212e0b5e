"""Files that Python's safetensors wrote load here, and ours load there."""

import pytest
import torch
from devbuf_ops import convert, resave
from safetensors import safe_open
from safetensors.torch import save_file

NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
DTYPES = [getattr(torch, name) for name in f"{NAMES} float8_e4m3fn float8_e5m2".split()]


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl", "opencl_svm", "vulkan"])
def test_every_type_makes_a_round_trip(tmp_path, device):
    torch.manual_seed(0)
    tensors = {
        f"{dtype} {shape} é": (torch.rand(shape) * 3).floor().to(dtype)
        for dtype in DTYPES
        for shape in [(), (0, 2), (3, 5)]
    } | {"large": torch.rand(5 << 19)}
    save_file(tensors, tmp_path / "theirs", {"note": "kept"})
    resave(tmp_path / "theirs", device, tmp_path / "ours")
    with safe_open(tmp_path / "ours", "pt") as file:
        assert (sorted(file.keys()), file.metadata()) == (sorted(tensors), {"note": "kept"})
        for name, expected in tensors.items():
            torch.testing.assert_close(file.get_tensor(name), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_floats_are_converted_as_torch_does(tmp_path, dtype):
    torch.manual_seed(0)
    x = torch.randn(9, (1 << 19) + 1).to(dtype)
    save_file({"x": x}, tmp_path / "file")
    assert torch.from_dlpack(convert(tmp_path / "file", "x")).equal(x.bfloat16())


def test_a_missing_file_is_the_usual_exception(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        convert(tmp_path / "absent", "x")
