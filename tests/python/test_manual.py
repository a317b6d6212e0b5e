"""Runs every Python snippet in the README and the manual."""

import re
from pathlib import Path

import pytest
from support import run_python

ROOT = Path(__file__).parents[2]
SNIPPETS = [
    pytest.param(source, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, source in enumerate(
        re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text("utf-8")), 1
    )
]


def test_the_snippets_are_found():
    assert SNIPPETS


@pytest.mark.parametrize("source", SNIPPETS)
def test_a_snippet_runs_to_its_end(source):
    assert run_python(f"{source}print('finished')").endswith("finished\n")
