"""Turns result rows into Markdown: `python -m harness.report GROUP.jsonl…`."""

import json
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def ratio(row: Row) -> float:
    """The peer's time over ours, so that more is better."""
    return float(row["ratio"] if "ratio" in row else row["theirs"] / row["ours"])


def is_met(row: Row) -> bool:
    return bool(row["value"] <= row["limit"] if "limit" in row else ratio(row) >= row["target"])


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def times(value: float) -> str:
    return f"{_number(value)}×"


def _duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{_number(seconds / scale)} {unit}"
    return f"{_number(seconds * 1e9)} ns"


def _cells(row: Row) -> list[str]:
    if "skipped" in row:
        return [row["work"], "", "", "", "", f"skipped: {row['skipped']}"]
    if "limit" in row:
        value, limit = (f"{_number(row[key])} {row['unit']}".strip() for key in ("value", "limit"))
        cells = [row["work"], value, "", "", f"≤ {limit}"]
    else:
        ours, theirs = (_duration(row[key]) if key in row else "" for key in ("ours", "theirs"))
        cells = [row["work"], ours, f"{row['peer']} {theirs}".strip(), times(ratio(row))]
        if row["target"] is None:
            return [*cells, "", ""]
        cells.append(f"≥ {times(row['target'])}")
    return [*cells, "met" if is_met(row) else "**missed**"]


def table(rows: list[Row]) -> str:
    header = ["work", "devbuf", "peer", "ratio", "target", "result"]
    lines = [header, ["---", "---:", "---:", "---:", "---:", "---"], *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    details = Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"


def main(paths: list[Path]) -> None:
    packages = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax"}
    versions = ", ".join(f"{name} {metadata.version(key)}" for name, key in packages.items())
    print(f"{hardware()}; {versions}. A ratio is the peer's time over devbuf's.")
    for path in paths:
        print(f"\n### {path.stem}\n\n{table(read_rows(path))}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
