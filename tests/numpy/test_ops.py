"""`devbuf::ops` against NumPy, through DLPack."""

import ml_dtypes
import numpy as np
import pytest

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", np.dtype(ml_dtypes.bfloat16).name, "float32", "float64"]
integers = pytest.mark.parametrize("dtype", INTEGERS)
floats = pytest.mark.parametrize("dtype", FLOATS)
numbers = pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
primitives = pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool"])
# Moving elements depends only on their size and alignment.
elements = pytest.mark.parametrize("dtype", ["bool", "float16", "int32", "float64", "complex64"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def with_len(shape, axis, *lens):
    return (*shape[:axis], *lens, *shape[axis + 1 :])


def indices_into(case, shape, axis):
    count = int(case.rng.integers(2 * shape[axis] + 1))
    return case.rng.integers(max(shape[axis], 1), size=count)


@numbers
def test_matmul(case):
    for _ in range(case.repeats):
        m, k, n = case.rng.choice([0, 1, 2, 4, 7, 19, 40], 3, p=[0.04] + [0.16] * 6)
        left, right = [((), ()), ((2,), ()), ((2, 1), (3,))][case.rng.integers(3)]
        a = case.values((k,) if m == 1 and not left else (*left, m, k))
        b = case.values((k,) if n == 1 and not right else (*right, k, n))
        x, y = case.wide(a), case.wide(b)
        case.close(case.run("matmul", a, b), x @ y, np.abs(x) @ np.abs(y))


@elements
def test_take(case):
    for shape in case.shapes():
        x, axis = case.values(shape, special=True), case.axis(shape)
        indices = indices_into(case, shape, axis)
        if indices.size:
            indices = [indices, indices[0], np.stack([indices[:3]] * 2)][case.rng.integers(3)]
        case.same(case.run("take", x, indices, sizes=[axis]), np.take(x, indices, axis))


@integers
def test_take_by_any_integer(case):
    table = np.arange(100, dtype=np.float32)
    indices = case.rng.integers(100, size=50).astype(case.dtype)
    case.same(case.run("take_by", indices, table), table[indices])
    for stray in {100, np.iinfo(case.dtype).max, np.iinfo(case.dtype).min} - {0}:
        indices[17] = stray
        with pytest.raises(ValueError, match=f"cannot take: an index is {stray}, "):
            case.run("take_by", indices, table)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "uint64"])
def test_take_or(case):
    for shape in case.shapes():
        x, default, axis = case.values(shape), case.values(()), case.axis(shape)
        indices = case.rng.integers(-2, shape[axis] + 2, 9)
        padded = np.concatenate([x, np.full(with_len(shape, axis, 2), default)], axis)
        found = case.run("take_or", x, indices, default, sizes=[axis])
        case.same(found, np.take(padded, indices, axis))


@elements
def test_take_along_axis(case):
    for shape in case.shapes(may_be_empty=False):
        x, axis = case.values(shape, special=True), case.axis(shape)
        lens = [case.rng.choice([n, n, 1] if n > 1 else [1, 2]) for n in shape]
        indices = case.rng.integers(shape[axis], size=with_len(lens, axis, 9))
        found = case.run("take_along_axis", x, indices, sizes=[axis])
        case.same(found, np.take_along_axis(x, indices, axis))


@elements
def test_scatter(case):
    for shape in case.shapes():
        x, axis = case.values(shape), case.axis(shape)
        indices = indices_into(case, shape, axis)
        values = case.values(with_len(shape, axis, indices.size)[case.rng.integers(2) :], True)
        found = case.run("scatter", x, values, indices, sizes=[axis])
        x[(slice(None),) * axis + (indices,)] = values
        case.same(found, x)


@numbers
def test_scatter_add(case):
    for shape in case.shapes():
        x, axis = case.values(shape), case.axis(shape)
        indices = indices_into(case, shape, axis)
        values = case.values(with_len(shape, axis, indices.size)[case.rng.integers(2) :])
        found, exact = case.run("scatter_add", x, values, indices, sizes=[axis]), case.wide(x)
        spread = np.broadcast_to(case.wide(values), with_len(shape, axis, indices.size))
        np.add.at(exact, (slice(None),) * axis + (indices,), spread)
        case.close(found, exact, 4)


@elements
def test_extract(case):
    for shape in case.shapes(least_rank=0):
        x, rank = case.values(shape, special=True), case.rng.choice([len(shape), 1])
        mask = np.asarray(case.rng.random(shape[:rank]) < case.rng.choice([0, 0.01, 0.5, 1]))
        case.same(case.run("extract", x, mask), x[mask])


@primitives
def test_nonzero_any_and_all(case):
    for shape in case.shapes():
        x, axes = case.values(shape, special=True), case.axes(shape)
        x[case.rng.random(shape) < case.rng.choice([0, 0.5, 0.98])] = 0
        for found, expected in zip(case.run("nonzero", x), np.nonzero(x != 0), strict=True):
            case.same(found, expected)
        case.same(case.run("any", x, sizes=axes), np.any(x != 0, tuple(axes)))
        case.same(case.run("all", x, sizes=axes), np.all(x != 0, tuple(axes)))


@numbers
def test_searchsorted(case):
    for shape in case.shapes(least_rank=0):
        edges = case.values(case.rng.choice([0, 1, 2, 7, 64, 1000]), special=True)
        edges, x = edges[np.argsort(case.wide(edges))], case.values(shape, special=True)
        for number, side in enumerate(["left", "right"]):
            expected = np.searchsorted(case.wide(edges), case.wide(x), side)
            case.same(case.run("searchsorted", edges, x, sizes=[number]), expected)


@integers
def test_bincount(case):
    for shape in case.shapes():
        x = case.rng.integers(case.rng.choice([1, 9, 128]), size=shape)
        found = case.run("bincount", x.astype(case.dtype), sizes=[20])
        case.same(found, np.bincount(x.ravel(), minlength=20))


@numbers
def test_sums_along_an_axis(case):
    for shape in case.shapes():
        x, axis = case.values(shape), case.axis(shape)
        wide = case.wide(x)
        exact, scale = np.cumsum(wide, axis, wide.dtype), np.cumsum(np.abs(wide), axis)
        case.close(case.run("cumulative_sum", x, sizes=[axis]), exact, scale)
        case.close(case.run("exclusive_sum", x, sizes=[axis]), exact - wide, scale)

        starts = case.rng.random(shape[case.rng.integers(2) :]) < case.rng.choice([0.001, 0.3])
        places = np.arange(shape[axis]).reshape(with_len([1] * len(shape), axis, -1))
        first = np.maximum.accumulate(np.broadcast_to(starts, shape) * places, axis)
        found = case.run("segmented_sum", x, starts, sizes=[axis])
        case.close(found, exact - np.take_along_axis(exact - wide, first, axis), scale)


@numbers
def test_products_and_extremes_along_an_axis(case):
    for shape in case.shapes():
        x, axis = case.values(shape, special=case.rng.random() < 0.5), case.axis(shape)
        for name, extreme in [("cumulative_min", np.minimum), ("cumulative_max", np.maximum)]:
            case.equal(case.run(name, x, sizes=[axis]), extreme.accumulate(case.wide(x), axis))
        if case.is_float:
            rare = min(0.3, 4 / max(shape[axis], 1))
            x = case.rng.choice([1, -1, 2, 0.5], shape, p=[0.5 - rare] * 2 + [rare] * 2)
        x = x.astype(case.dtype) if case.is_float else x | 1
        exact = np.cumprod(case.wide(x), axis, case.wide(x).dtype)
        case.close(case.run("cumulative_prod", x, sizes=[axis]), exact)


@numbers
def test_sorting(case):
    for shape in case.shapes():
        x, axis = case.values(shape, special=True), case.axis(shape)
        if not case.is_float and case.rng.random() < 0.5:
            # On both sides of what fits 32 bits.
            x >>= min(int(case.rng.integers(31, 34)), 8 * x.itemsize - 1)
        order = np.argsort(case.wide(x), axis, stable=True)
        expected, found = np.take_along_axis(x, order, axis), case.run("sort", x, sizes=[axis])
        case.equal(found, expected)
        bits = f"u{x.itemsize}"
        case.same(np.sort(found.view(bits), axis), np.sort(x.view(bits), axis))
        case.same(case.run("argsort", x, sizes=[axis]), order)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_sort_by_key_and_unique(case):
    for shape in case.shapes():
        x, axis = case.values(shape, special=True), case.axis(shape)
        order, values = np.argsort(x, axis, stable=True), case.rng.integers(99, size=shape)
        results = case.run("sort_by_key", x, values, sizes=[axis])
        for found, given in zip(results, [x, values], strict=True):
            case.same(found, np.take_along_axis(given, order, axis))
        case.equal(case.run("unique", x), np.unique(x))


@numbers
def test_top_k(case):
    for shape in case.shapes():
        x, axis = case.values(shape, special=True), case.axis(shape)
        k = min(shape[axis], int(case.rng.choice([0, 1, 2, 5, 40, shape[axis]])))
        backwards = np.argsort(np.flip(case.wide(x), axis), axis, stable=True)
        order = np.take(shape[axis] - 1 - np.flip(backwards, axis), np.arange(k), axis)
        values, positions = case.run("top_k", x, sizes=[k, axis])
        case.same(positions, order)
        case.same(values, np.take_along_axis(x, order, axis))


@numbers
def test_sum(case):
    for shape in case.shapes(least_rank=0):
        x, axes = case.values(shape), tuple(case.axes(shape))
        exact, scale = np.sum(case.wide(x), axes), np.sum(np.abs(case.wide(x)), axes)
        case.close(case.run("sum", x, sizes=axes), exact, scale)


@floats
@pytest.mark.parametrize("offset", [0, 1])
def test_mean_and_spread(case, offset):
    # So large that only a few bits are left for the spread.
    mean = offset / float(ml_dtypes.finfo(case.dtype).eps) / 4
    for shape in case.shapes(least_rank=0):
        given, axes = (case.wide(case.values(shape)) + mean).astype(case.dtype), case.axes(shape)
        x, correction = case.wide(given) - mean, int(case.rng.integers(2))
        case.close(case.run("mean", given, sizes=axes), np.mean(x, tuple(axes)) + mean, 1 + mean)
        exact = np.var(x, tuple(axes), ddof=correction)
        case.close(case.run("var", given, sizes=axes, numbers=[correction]), exact)
        case.close(case.run("std", given, sizes=axes, numbers=[correction]), np.sqrt(exact))


@floats
def test_softmax_and_logsumexp(case):
    for shape in case.shapes():
        x = case.wide(case.values(shape, special=case.rng.random() < 0.3))
        given, axis, axes = (3 * x + 200).astype(case.dtype), case.axis(shape), case.axes(shape)
        x = case.wide(given)
        weights = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
        exact = weights / weights.sum(axis, keepdims=True)
        case.close(case.run("softmax", given, sizes=[axis]), exact)
        exact = np.log(np.sum(np.exp(x - 200), tuple(axes))) + 200
        case.close(case.run("logsumexp", given, sizes=axes), exact)


@floats
def test_allclose(case):
    edges = [(np.inf, np.inf), (1, np.inf), (np.inf, -np.inf), (np.nan, np.nan), (9, 10), (10, 9)]
    for pair in [*edges, (0, 0.005), (0, 0.02)]:
        a = np.broadcast_to(case.values(5), (3, 5)).copy()
        b = a[0].copy()
        a[:, 2], b[2] = pair
        expected = np.allclose(case.wide(a), case.wide(b), 0.105, 0.01)
        case.same(case.run("allclose", a, b, numbers=[0.105, 0.01]), expected)


@elements
def test_joining(case):
    for shape in case.shapes():
        axis, x = case.axis(shape), case.values(shape, special=True)
        parts = [x, *(case.values(with_len(shape, axis, n)) for n in case.rng.integers(4, size=2))]
        case.same(case.run("concat", *parts, sizes=[axis]), np.concatenate(parts, axis))
        parts, axis = [x, case.values(shape)], int(case.rng.integers(len(shape) + 1))
        case.same(case.run("stack", *parts, sizes=[axis]), np.stack(parts, axis))
        widths, value = case.rng.integers(3, size=(len(shape), 2)), case.values(())
        found = case.run("pad", x, value, sizes=widths.ravel().tolist())
        case.same(found, np.pad(x, widths, constant_values=value))


@numbers
def test_making(case):
    ranges = [(0, 100, 7), (5, 5, 1), (9, 3, 1), (1, 127, 126)]
    ranges += [(100, -100, -3), (-128, 127, 100)] * (case.dtype.kind != "u")
    for ends in ranges + [(0, 1, 0.125)] * case.is_float:
        case.same(case.run("arange", numbers=ends), np.arange(*ends).astype(case.dtype))
    for shape in [(0, 3), (3, 0), (1, 1), (2, 5), (6, 2)]:
        case.same(case.run("eye", sizes=shape), np.eye(*shape, dtype=case.dtype))
    for count in [0, 1, 2, 7, 1000] * case.is_float:
        found = case.run("linspace", sizes=[count], numbers=[-3, 0.5])
        case.close(found, np.linspace(-3, 0.5, count), 0.1)
        assert count < 2 or (found[0], found[-1]) == (-3, 0.5)
