"""The gallery as Numba's parallel loops, for `src/bin/kernels`. Each takes what `Work` holds."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Words = NDArray[np.uint32]
Kernel = Callable[..., None]

F = np.float32
prange: Any = numba.prange
parallel: Callable[[Kernel], Kernel] = numba.njit(parallel=True, error_model="numpy")
PIECES = 16


def checksum(array: NDArray[Any]) -> float:
    """As `Work::checksums`."""
    squares = np.square(array.ravel(), dtype=np.float64)
    return float(squares @ (np.arange(array.size) % 1009 + 1))


@parallel
def csr_product(y: Floats, values: Floats, x: Floats, starts: Words, columns: Words) -> None:
    for row in prange(y.size):
        total = F(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@parallel
def histogram(counts: Words, words: Words) -> None:
    pixels, parts = words.view(np.uint8), np.zeros((PIECES, 256), np.uint32)
    for piece in prange(PIECES):
        for pixel in pixels[piece * pixels.size // PIECES : (piece + 1) * pixels.size // PIECES]:
            parts[piece, pixel] += 1
    for piece in range(PIECES):
        for value in range(256):
            counts[value] += parts[piece, value]


@parallel
def heat_step(after: Floats, now: Floats) -> None:
    height, width = now.shape
    for row in prange(height):
        i = np.int64(row)
        above, here, below = now[i - (i > 0)], now[i], now[i + (i + 1 < height)]
        for j in range(1, width - 1):
            around = above[j] + below[j] + here[j - 1] + here[j + 1]
            after[i, j] = here[j] + F(0.2) * (around - F(4) * here[j])
        for j, other in ((0, 1), (width - 1, width - 2)):
            after[i, j] = here[j] + F(0.2) * (above[j] + below[j] + here[other] - F(3) * here[j])


@parallel
def k_means(sums: Floats, points: Floats, centres: Floats, counts: Words) -> None:
    (count, size), clusters = points.shape, len(centres)
    parts, tallies = np.zeros((PIECES, clusters, size), F), np.zeros((PIECES, clusters), np.uint32)
    for piece in prange(PIECES):
        for point in range(piece * count // PIECES, (piece + 1) * count // PIECES):
            nearest, least = 0, F(np.inf)
            for centre in range(clusters):
                distance = F(0)
                for axis in range(size):
                    distance += (points[point, axis] - centres[centre, axis]) ** 2
                if distance < least:
                    nearest, least = centre, distance
            tallies[piece, nearest] += 1
            for axis in range(size):
                parts[piece, nearest, axis] += points[point, axis]
    for piece in range(PIECES):
        for centre in range(clusters):
            counts[centre] += tallies[piece, centre]
            for axis in range(size):
                sums[centre, axis] += parts[piece, centre, axis]


@parallel
def adam(w: Floats, m: Floats, v: Floats, g: Floats) -> None:
    for i in prange(w.size):
        m[i] = F(0.9) * m[i] + F(0.1) * g[i]
        v[i] = F(0.999) * v[i] + F(0.001) * g[i] * g[i]
        w[i] -= F(1e-3) * m[i] / (math.sqrt(v[i]) + F(1e-8))


@parallel
def escape(re: Floats, im: Floats, steps: Words) -> None:
    for i in prange(im.size):
        for j in range(re.size):
            x, y, n = F(0), F(0), 0
            while n < 255 and x * x + y * y <= F(4):
                x, y, n = x * x - y * y + re[0, j], F(2) * x * y + im[i, 0], n + 1
            steps[i, j] = n


@parallel
def gravity(accelerations: Floats, bodies: Floats) -> None:
    x, y, z, masses = bodies[0], bodies[1], bodies[2], bodies[3]
    for i in prange(x.size):
        ax, ay, az = F(0), F(0), F(0)
        for j in range(x.size):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            squared = dx * dx + dy * dy + dz * dz + F(0.01)
            pull = masses[j] / (squared * math.sqrt(squared))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        accelerations[i, 0], accelerations[i, 1], accelerations[i, 2] = ax, ay, az


@parallel
def complex_product(z: Floats, a: Floats, b: Floats) -> None:
    for i in prange(z.size // 2):
        re, im = 2 * np.int64(i), 2 * np.int64(i) + 1
        z[re], z[im] = a[re] * b[re] - a[im] * b[im], a[re] * b[im] + a[im] * b[re]


@parallel
def softmax(out: Floats, x: Floats) -> None:
    for i in prange(len(x)):
        top, total = F(-np.inf), F(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - top)
            total += out[i, j]
        scale = F(1) / total
        for j in range(x.shape[1]):
            out[i, j] *= scale


@parallel
def layer_norm(out: Floats, x: Floats, gain: Floats, bias: Floats) -> None:
    size = x.shape[1]
    for i in prange(len(x)):
        total, squares = F(0), F(0)
        for j in range(size):
            total += x[i, j]
        mean = total / F(size)
        for j in range(size):
            squares += (x[i, j] - mean) ** 2
        scale = F(1 / math.sqrt(squares / size + 1e-5))
        for j in range(size):
            out[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
