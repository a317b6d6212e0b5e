"""Timing and result rows for the groups in `benches/python`, as the Rust harness has them."""

import json
import timeit
from typing import Any, NamedTuple

SAMPLE_SECONDS = 0.005
ROUNDS = 31


class Timing(NamedTuple):
    name: str
    seconds: float


def measure(statements: dict[str, str], names: dict[str, Any]) -> list[Timing]:
    """Times each named statement in turns, with `names` as globals; gives the lower quartiles."""
    timers = {name: timeit.Timer(code, globals=names) for name, code in statements.items()}
    batches = {name: _calls_per_sample(timer) for name, timer in timers.items()}
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            timer.timeit(1)
            samples[name].append(timer.timeit(batches[name]) / batches[name])
    return [Timing(name, sorted(times)[ROUNDS // 4]) for name, times in samples.items()]


def _calls_per_sample(timer: timeit.Timer) -> int:
    timer.timeit(1)
    calls = 1
    while timer.timeit(calls) < SAMPLE_SECONDS:
        calls *= 2
    return calls


def report(work: str, ours: Timing, peer: Timing, target: float | None) -> None:
    """Prints a row. `target` is the least ratio of the peer's time to ours."""
    _print(work=work, ours=ours.seconds, peer=peer.name, theirs=peer.seconds, target=target)


def report_limit(work: str, value: float, limit: float, unit: str) -> None:
    """Prints a row for a quantity that must not exceed `limit`."""
    _print(work=work, value=value, limit=limit, unit=unit)


def report_skip(work: str, reason: str) -> None:
    """Prints a row for work that this machine cannot measure."""
    _print(work=work, skipped=reason)


def _print(**row: object) -> None:
    print(json.dumps(row), flush=True)
