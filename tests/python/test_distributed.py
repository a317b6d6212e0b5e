"""The torch.distributed example."""

import subprocess
import sys
from pathlib import Path


def test_two_processes_all_reduce_rust_buffers_in_place():
    example = Path(__file__).parents[2] / "examples/python/all_reduce.py"
    finished = subprocess.run(
        [sys.executable, example], capture_output=True, text=True, timeout=180
    )
    assert finished.returncode == 0, finished.stderr
    assert sorted(line for line in finished.stdout.splitlines() if line.startswith("rank")) == [
        f"rank {rank}: [0.0, 3.0, 6.0, 9.0], Rust sums it to 18.0, in place: True"
        for rank in range(2)
    ]
