"""The cost of crossing between Python and Rust, for a 64×32 f32 tensor."""

import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import devbuf_demo as demo
import numpy as np
import torch
from harness import measure, report, report_limit

EXCHANGES = 1_000_000
# Far below one byte an exchange, and above the few pages by which an allocator wanders.
NO_GROWTH_KIB = 256


def resident_kib() -> float:
    pages = Path("/proc/self/statm")
    if pages.exists():
        return int(pages.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1024 if sys.platform == "darwin" else peak


def growth_kib(exchange: Callable[[], object]) -> float:
    for _ in range(EXCHANGES // 50):
        exchange()
    before = resident_kib()
    for _ in range(EXCHANGES):
        exchange()
    return resident_kib() - before


def main() -> None:
    array = np.ones((64, 32), np.float32)
    tensor = torch.ones(64, 32)
    names = {
        "array": array,
        "tensor": tensor,
        "writable": demo.to_device(array, "cpu"),
        "read_only": demo.echo(array.copy()),
        "count": demo.count,
        "from_dlpack": np.from_dlpack,
    }

    # `count` takes a SharedBuffer<f32, Cpu>, so this is the whole call: import, borrow and release.
    for work, source, target in [("PyTorch tensor", "tensor", 5), ("NumPy array", "array", None)]:
        statements = {"devbuf": f"count({source})", "np.from_dlpack": f"from_dlpack({source})"}
        ours, peer = measure(statements, names)
        report(f"a {work} into Rust", ours, peer, target)

    for kind, source in [("writable", "writable"), ("read-only", "read_only")]:
        statements = {"devbuf": f"from_dlpack({source})", "NumPy's array": "from_dlpack(array)"}
        ours, peer = measure(statements, names)
        report(f"np.from_dlpack of our {kind} object", ours, peer, 1 / 1.5)

    latest = demo.arange(16)

    def feed_back() -> None:
        nonlocal latest
        latest = demo.scale(latest, 1)

    exchanges: dict[str, Callable[[], object]] = {
        "NumPy to Rust to NumPy": lambda: np.from_dlpack(demo.echo(array)),
        "PyTorch to Rust to PyTorch": lambda: torch.from_dlpack(demo.scale(tensor, 1)),
        "x = f(x), in place": feed_back,
        "a new buffer, capsule unused": lambda: demo.arange(16).__dlpack__(),
    }
    for name, exchange in exchanges.items():
        work = f"memory growth, a million times: {name}"
        report_limit(work, growth_kib(exchange), NO_GROWTH_KIB, "KiB")


if __name__ == "__main__":
    main()
