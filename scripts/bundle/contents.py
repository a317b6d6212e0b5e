"""Finds what the bundle packs: `contents.py executables` or `contents.py pytest FOLDER`."""

import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def print_executables() -> None:
    """Prints the name and path of each program in the cargo messages on standard input."""
    for message in map(json.loads, sys.stdin):
        if message.get("executable"):
            print(message["target"]["name"], message["executable"])


def copy_distribution(name: str, folder: Path) -> None:
    """Copies an installed pure-Python distribution, its licence and all that it requires."""
    distribution = metadata.distribution(name)
    for file in distribution.files or []:
        source = Path(str(file.locate()))
        if ".." not in file.parts and file.suffix != ".pyc" and source.is_file():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / file)
    for requirement in map(Requirement, distribution.requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            copy_distribution(requirement.name, folder)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["executables"]:
            print_executables()
        case ["pytest", folder]:
            copy_distribution("pytest", Path(folder))
        case _:
            sys.exit(__doc__)
