"""Draws each ratio against its target as SVG: `python -m harness.chart GROUP.jsonl…`."""

import math
import sys
from html import escape
from pathlib import Path

from harness.report import Row, hardware, is_met, ratio, read_rows, times

LABELS_WIDTH, PLOT_WIDTH, MARGIN = 610, 380, 60
TOP, ROW_HEIGHT = 84, 18
MET, MISSED, INK, GRID = "#2a7ab0", "#d9730d", "#222", "#ddd"

# The axis is logarithmic. A bar that would leave it stops at the edge, beside its true figure.
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


def _x(value: float) -> float:
    share = math.log(value / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LABELS_WIDTH + PLOT_WIDTH * min(max(share, 0), 1), 1)


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def _upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def _bar(row: Row, y: int) -> list[str]:
    left, right = sorted((_x(1), _x(ratio(row))))
    colour = MET if is_met(row) else MISSED
    return [
        _text(LABELS_WIDTH - 8, y, f"{row['work']}, against {row['peer']}", "end"),
        f'<rect x="{left}" y="{y - 10}" width="{right - left:.1f}" height="12" fill="{colour}"/>',
        _upright(_x(row["target"]), y - 12, y + 4, INK, 2),
        _text(max(right, _x(row["target"])) + 5, y, times(ratio(row))),
    ]


def draw(groups: dict[str, list[Row]]) -> str:
    marks, y = [], TOP
    for name, rows in groups.items():
        if targeted := [row for row in rows if row.get("target")]:
            marks.append(_text(12, y, name, weight="bold"))
            for row in targeted:
                marks += _bar(row, y)
                y += ROW_HEIGHT
            y += ROW_HEIGHT // 2

    width = LABELS_WIDTH + PLOT_WIDTH + MARGIN
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {y}"'
        f' font-family="sans-serif" font-size="11" fill="{INK}">',
        f'<rect width="{width}" height="{y}" fill="white"/>',
        _text(12, 22, "How many times faster devbuf is than its peer", weight="bold"),
        _text(12, 40, f"A black mark is the target; an orange bar missed it. {hardware()}."),
    ]
    for tick in TICKS:
        frame.append(_text(_x(tick), TOP - 22, times(tick), "middle"))
        frame.append(_upright(_x(tick), TOP - 16, y - ROW_HEIGHT, GRID))
    return "\n".join([*frame, *marks, "</svg>"])


if __name__ == "__main__":
    print(draw({path.stem: read_rows(path) for path in map(Path, sys.argv[1:])}))
