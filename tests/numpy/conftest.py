"""Seeded cases on every backend: `case` makes operands, and runs an operation on its device."""

import zlib

import devbuf_ops
import ml_dtypes
import numpy as np
import pytest

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
# How many random cases each dtype gets, and the most elements in one. The stand-in is slow.
DEVICES = {
    "cpu": (24, 70_000),
    "portable": (6, 300_000),
    "opencl": (3, 9_000),
    "vulkan": (3, 9_000),
    "cuda": (2, 4_500),
}


def pytest_configure(config):
    config.addinivalue_line("markers", "breadth: left to scripts/test-long")


def pytest_itemcollected(item):
    """Each type compiles kernels anew, so only two of them are quick enough on the GPU backends."""
    if "case" in item.fixturenames:
        device, dtype = (item.callspec.params[name] for name in ("case", "dtype"))
        if device not in ("cpu", "portable") and dtype not in ("float32", "int32"):
            item.add_marker("breadth")


def is_float(dtype):
    return dtype.kind == "f" or dtype == BFLOAT16


class Case:
    def __init__(self, device, dtype, seed):
        self.device, self.dtype, self.is_float = device, np.dtype(dtype), is_float(np.dtype(dtype))
        self.repeats, self.most = DEVICES[device]
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def shapes(self, least_rank=1, may_be_empty=True):
        """Small and odd shapes, and then one with a long axis."""
        for repeat in range(self.repeats):
            rank = int(self.rng.integers(least_rank, 5))
            lens = [1, 2, 3, 5, 8, 17, 33] + [0] * (may_be_empty and repeat % 4 == 1)
            shape = [int(n) for n in self.rng.choice(lens, rank)]
            if rank and repeat % 3 == 0:
                shape = [min(n, 3) for n in shape[:2]]
                long = int(self.rng.integers(len(shape)))
                shape[long] = int(self.most * self.rng.uniform(0.2, 1) / max(np.prod(shape), 1))
            while np.prod(shape) > self.most:
                shape[np.argmax(shape)] //= 2
            yield tuple(shape)

    def axis(self, shape):
        """The longest, half of the time."""
        if self.rng.random() < 0.5:
            return int(np.argmax(shape))
        return int(self.rng.integers(len(shape)))

    def axes(self, shape):
        return [int(a) for a in self.rng.permutation(len(shape)) if self.rng.random() < 0.6]

    def values(self, shape, special=False):
        """With `special`, there are many ties, and floats include NaNs, zeros and infinities."""
        if self.dtype.kind in "iu":
            info = np.iinfo(self.dtype)
            x = self.rng.integers(info.min, info.max, shape, self.dtype, endpoint=True)
            pool = [info.min, info.max, 0, 1, 7]
        else:
            x = np.asarray(self.rng.normal(size=shape))
            x = x > 0 if self.dtype == bool else x * (1 + 2j) if self.dtype.kind == "c" else x
            pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5]
        x = np.array(x, self.dtype)
        if special:
            chosen = self.rng.random(shape) < self.rng.choice([0.001, 0.3, 0.9])
            x[chosen] = self.rng.choice(np.array(pool, self.dtype), chosen.sum())
        return x

    def scattered(self, x):
        """The same values, half of the time with permuted, stepped and reversed axes."""
        if x.ndim == 0 or 0 in x.strides or self.rng.random() < 0.5:
            return x
        order, steps = self.rng.permutation(x.ndim), self.rng.choice([1, 1, -1, 2, -2], x.ndim)
        room = np.zeros((np.abs(steps) * x.shape + 1)[order], x.dtype).transpose(np.argsort(order))
        view = room[tuple(slice(None, None, step) for step in steps)]
        view = view[tuple(slice(n) for n in x.shape)]
        view[...] = x
        return view

    def run(self, name, *arrays, sizes=(), numbers=()):
        arrays = [self.scattered(np.asarray(x)) for x in arrays]
        self.last = f"{name} {sizes} of {[(x.shape, x.strides) for x in arrays]}"
        arrays = [x.view(np.uint16) if x.dtype == BFLOAT16 else x for x in arrays]
        results = devbuf_ops.run(name, self.device, self.dtype.name, arrays, sizes, numbers)
        results = [np.from_dlpack(result) for result in results]
        if self.dtype == BFLOAT16:
            results = [x.view(BFLOAT16) if x.dtype == np.uint16 else x for x in results]
        return results if name in ("nonzero", "top_k", "sort_by_key") else results[0]

    def wide(self, x):
        return x.astype(np.float64) if self.is_float else x

    def same(self, found, expected):
        """Bit for bit."""
        expected = np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), self.last
        assert found.tobytes() == expected.tobytes(), self.last

    def equal(self, found, expected):
        """Apart from the signs of zeros and NaNs."""
        assert found.dtype == self.dtype, self.last
        np.testing.assert_array_equal(self.wide(found), self.wide(expected), self.last, strict=True)

    def close(self, found, exact, scale=None):
        """Within one rounding to the dtype, and some in the computed type of numbers of `scale`."""
        if not self.is_float:
            return self.same(found, np.asarray(exact).astype(self.dtype))
        assert (found.dtype, found.shape) == (self.dtype, np.shape(exact)), self.last
        info = ml_dtypes.finfo(self.dtype)
        computed = np.finfo(np.float64 if self.dtype == np.float64 else np.float32)
        allowed = 0.51 * float(info.eps) * np.abs(exact) + float(info.smallest_subnormal)
        allowed += 64 * float(computed.eps) * (np.abs(exact) if scale is None else scale)
        found, rounded = self.wide(found), self.wide(np.asarray(exact).astype(self.dtype))
        is_near = (np.abs(found - exact) <= allowed) & np.isfinite(exact)
        is_right = is_near | (found == rounded) | np.isnan(found) & np.isnan(exact)
        assert is_right.all(), (self.last, found[~is_right], np.asarray(exact)[~is_right])


@pytest.fixture(params=DEVICES)
def case(request, dtype):
    with np.errstate(all="ignore"):
        yield Case(request.param, dtype, request.node.name)
