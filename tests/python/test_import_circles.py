"""The lint for import circles fails on planted ones."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/lib/import_circles.py"


def check(folder, second, allowed=""):
    """`first.rs` imports `second.rs`, which also holds this text."""
    (folder / "part").mkdir()
    for name, text in {
        "lib.rs": "mod part; pub use part::{First as Renamed, Second};",
        "part/mod.rs": "mod first; mod second; pub use first::First; pub use second::*;",
        "part/first.rs": "use super::Second; pub struct First(Second);",
        "part/second.rs": f"pub struct Second; {second}",
        "allowed": allowed,
    }.items():
        (folder / name).write_text(text)
    command = [sys.executable, SCRIPT, folder, folder / "allowed"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.stderr and done.returncode == bool(done.stdout)
    return done.stdout


@pytest.mark.parametrize(
    "second",
    [
        "use super::First;",
        "use super::first::{self, First as _};",
        "use crate::{part::{First}};",
        "fn f(_: crate::Renamed) {}",
        "use super::*; fn f(_: First) {}",
        "mod inner { use super::super::First; }",
    ],
)
def test_a_circle_is_found_however_it_is_spelt(tmp_path, second):
    assert "second.rs -> part/first.rs" in check(tmp_path, second)


@pytest.mark.parametrize(
    "second",
    [
        "/// [`crate::Renamed`]",
        'const TEXT: &str = "crate::Renamed";',
        "#[cfg(test)] mod tests { use crate::Renamed; }",
    ],
)
def test_comments_strings_and_tests_import_nothing(tmp_path, second):
    assert not check(tmp_path, second)


def test_a_listed_circle_passes(tmp_path):
    assert not check(tmp_path, "use super::First;", "part/first.rs part/second.rs")


def test_a_listed_circle_has_to_be_there(tmp_path):
    assert "not there" in check(tmp_path, "", "part/first.rs part/second.rs")
