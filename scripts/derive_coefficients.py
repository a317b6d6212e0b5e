"""Derives the constants of our elementary functions, and prints them as Rust.

    scripts/with-tools python scripts/derive_coefficients.py | rustfmt \\
        > src/compute/scalar/maths/coefficients.rs

Each polynomial minimises the largest error of the function that uses it. Its terms are rounded one
at a time, lowest first, and the rest are fitted again to make up for that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.prec = 256

Function = Callable[[mp.mpf], mp.mpf]
GRID_POINTS = 300


@dataclass(frozen=True)
class Format:
    module: str
    name: str
    digits: int

    def round(self, value: mp.mpf, digits: int | None = None) -> mp.mpf:
        with mp.workprec(digits or self.digits):
            return +value

    def literal(self, value: mp.mpf) -> str:
        return str(np.float32(float(value)) if self.digits == 24 else float(value))


SINGLE, DOUBLE = Format("single", "f32", 24), Format("double", "f64", 53)


@dataclass(frozen=True)
class Fit:
    """A polynomial for `target`, in which an error counts `weight` times."""

    name: str
    meaning: str
    target: Function
    weight: Function
    low: mp.mpf
    high: mp.mpf
    terms: int


def alternating_peaks(errors: list[mp.mpf], least: mp.mpf, count: int) -> list[int]:
    """The positions of `count` errors, none under `least`, whose signs alternate."""
    peaks: list[int] = []
    for position, error in enumerate(errors):
        if abs(error) < least:
            continue
        if not peaks or (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(position)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = position
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(points: list[mp.mpf], values: list[mp.mpf], weights: list[mp.mpf], terms: int) -> mp.mpf:
    """The constant term of the best polynomial through `values`, by Remez's exchange."""
    peaks = [(3 * i + 1) * len(points) // (3 * terms + 3) for i in range(terms + 1)]
    tried = []
    # Once rounded terms set the error, the exchange can go round among equally good choices.
    for _ in range(12):
        rows = [
            [points[at] ** power for power in range(terms)] + [(-1) ** i / weights[at]]
            for i, at in enumerate(peaks)
        ]
        *found, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[at] for at in peaks]))
        errors = [
            weight * (value - mp.polyval(found[::-1], point))
            for point, value, weight in zip(points, values, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        tried.append((worst, found[0]))
        if worst <= 1.02 * abs(level):
            break
        peaks = alternating_peaks(errors, 0.999 * abs(level), terms + 1)
    return min(tried)[1]


def derive(fit: Fit, form: Format) -> tuple[list[mp.mpf], mp.mpf]:
    """The rounded terms, from the constant one up, and their largest error."""
    middle, radius = (fit.low + fit.high) / 2, (fit.high - fit.low) / 2
    points = [middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    values, weights = list(map(fit.target, points)), list(map(fit.weight, points))
    terms = []
    for left in range(fit.terms, 0, -1):
        terms.append(form.round(remez(points, values, weights, left)))
        values = [(value - terms[-1]) / point for value, point in zip(values, points, strict=True)]
        weights = [weight * abs(point) for weight, point in zip(weights, points, strict=True)]
    return terms, max(abs(value) * weight for value, weight in zip(values, weights, strict=True))


def odd_fit(name: str, meaning: str, function: Function, limit: mp.mpf, terms: int) -> Fit:
    """P in `function(x) = x + x³ P(x²)`, for the least relative error up to `limit`."""
    return Fit(
        name,
        meaning,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        mp.mpf(0),
        mp.mpf(limit) ** 2,
        terms,
    )


def fits(form: Format) -> Iterator[Fit]:
    def terms(single: int, double: int) -> int:
        return single if form == SINGLE else double

    def atanh_tail(z: mp.mpf) -> mp.mpf:
        return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    zero, one, half, half_ln_2 = mp.mpf(0), mp.mpf(1), mp.mpf(0.5), mp.ln(2) / 2
    # The largest s² for s = (m - 1) / (m + 1), with m from √½ to √2.
    ln_limit = (3 - mp.sqrt(8)) ** 2
    # A large `f32` angle may be given the quadrant next to its own.
    angle = mp.pi / 4 * (1.06 if form == SINGLE else 1.001)

    yield Fit(
        "EXP",
        "(e^r - 1 - r) / r²",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)) ** 0.5 / 2,
        -half_ln_2,
        half_ln_2,
        terms(5, 10),
    )
    yield Fit(
        "EXP2",
        "(2^r - 1) / r",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / 2**r,
        -half,
        half,
        terms(6, 11),
    )
    yield Fit(
        "LN",
        "(2 atanh s - 2s) / s³, in s²",
        atanh_tail,
        lambda z: z / 2,
        zero,
        ln_limit,
        terms(3, 7),
    )
    yield odd_fit("SIN", "(sin r - r) / r³, in r²", mp.sin, angle, terms(3, 6))
    yield Fit(
        "COS",
        "(cos r - 1) / r², in r²",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        zero,
        angle**2,
        terms(4, 7),
    )
    yield odd_fit("ASIN", "(asin x - x) / x³, in x²", mp.asin, half, terms(5, 12))
    yield odd_fit("ATAN", "(atan x - x) / x³, in x²", mp.atan, one, terms(8, 20))
    yield Fit(
        "ERF_NEAR",
        "erf(x) / x - 1, in x²",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        zero,
        one,
        terms(7, 12),
    )
    yield Fit(
        "ERF_FAR",
        "ln erfc(1 + t)",
        lambda t: mp.ln(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t),
        zero,
        mp.mpf(terms(3, 5)),
        terms(7, 17),
    )
    if form == DOUBLE:
        yield Fit(
            "LN_EXTENDED",
            "(2 atanh s - 2s - 2s³/3) / s⁵, in s²",
            lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z,
            lambda z: z**2 / 2,
            zero,
            ln_limit,
            7,
        )
        yield Fit(
            "LOG2_FOR_F32",
            "2 atanh(s) / (s ln 2), in s²",
            lambda z: (2 + z * atanh_tail(z)) / mp.ln(2),
            lambda _: mp.ln(2) / 2,
            zero,
            ln_limit,
            5,
        )
        yield Fit("EXP2_FOR_F32", "(2^r - 1) / r", lambda r: (2**r - 1) / r, abs, -half, half, 7)


def pieces(value: mp.mpf, form: Format, digits: list[int]) -> list[mp.mpf]:
    """Numbers of so many digits each, whose sum is nearest to `value`."""
    found: list[mp.mpf] = []
    for count in digits:
        found.append(form.round(value - sum(found), count))
    return found


def array(name: str, comment: str, values: list[mp.mpf], form: Format) -> str:
    literals = ", ".join(map(form.literal, values))
    return f"/// {comment}\npub const {name}: [{form.name}; {len(values)}] = [{literals}];"


def constants(form: Format) -> Iterator[str]:
    full, short = form.digits, 12 if form == SINGLE else 32
    for name, value in [("LN_2", mp.ln(2)), ("LOG10_2", mp.log10(2))]:
        comment = "Two pieces, of which the first times any exponent is exact."
        yield array(f"{name}_PIECES", comment, pieces(value, form, [short, full]), form)
    right_angle = pieces(mp.pi / 2, form, [full] * 3)
    yield array("RIGHT_ANGLE", "π/2 in pieces.", right_angle, form)
    right_angle = pieces(mp.pi / 2, DOUBLE, [33] * (1 if form == SINGLE else 2) + [53])
    comment = "π/2 in pieces whose products with 20 bits are exact, but for the last."
    yield array("RIGHT_ANGLE_UNFUSED", comment, right_angle, DOUBLE)
    for fit in fits(form):
        terms, error = derive(fit, form)
        span = f"from {float(fit.low):.3g} to {float(fit.high):.3g}"
        comment = f"{fit.meaning} {span}. Error 2^{float(mp.log(error, 2)):.1f}."
        yield array(fit.name, comment, terms, form)


def bits_of_pi() -> Iterator[str]:
    count = 20
    with mp.workprec(64 * count + 64):
        digits, quarter = int(mp.ldexp(2 / mp.pi, 64 * (count - 1))), int(mp.ldexp(mp.pi / 4, 64))
    words = ", ".join(f"{digits >> 64 * n & (1 << 64) - 1:#018x}" for n in reversed(range(count)))
    yield "/// 2/π, with the point after the first word."
    yield f"pub const TWO_OVER_PI_BITS: [u64; {count}] = [{words}];"
    yield "/// π/4, with the point before it."
    yield f"pub const QUARTER_PI_BITS: u64 = {quarter:#018x};"


def main() -> None:
    print(
        "//! Written by `scripts/derive_coefficients.py`. Polynomials start at the constant term."
    )
    print("\n#![allow(clippy::approx_constant)]")
    print("", *bits_of_pi(), sep="\n")
    for form in (SINGLE, DOUBLE):
        print(f"\npub mod {form.module} {{", *constants(form), "}", sep="\n")


if __name__ == "__main__":
    main()
