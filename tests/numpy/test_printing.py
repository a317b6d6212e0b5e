"""What devbuf prints is what NumPy does."""

import zlib

import numpy as np
import pytest
from devbuf_ops import show

DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [
    (),
    (0,),
    (2, 0),
    (1,),
    (5,),
    (70,),
    (3, 4),
    (2, 3, 2),
    (2, 40),
    (1001,),
    (7, 200),
    (9, 6, 31),
]


def arrays(dtype):
    rng = np.random.default_rng(zlib.crc32(dtype.encode()))
    for shape in SHAPES:
        for scale, digits in [(9, 0), (50, 2), (1, 20), (1e-6, 9), (3e4, 0), (1e9, 0), (1e200, 0)]:
            x = np.round(rng.uniform(-1, 1, (2, *shape)) * scale, digits)
            x = np.where(
                rng.random(x.shape) < rng.choice([0, 0.2]), rng.choice(SPECIAL, x.shape), x
            )
            with np.errstate(all="ignore"):
                z = np.empty(shape, complex)
                z.real, z.imag = x
                yield (z if dtype[0] == "c" else z.real).astype(dtype).T


SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_are_laid_out_and_elided_as_in_numpy(dtype):
    for x in arrays(dtype):
        assert show(x, None) == str(x)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("precision", [0, 3])
def test_a_precision_is_numpys_fixed_one(dtype, precision):
    for x in filter(np.ndim, arrays(dtype)):
        assert show(x, precision) == np.array2string(x, precision=precision, floatmode="fixed")
