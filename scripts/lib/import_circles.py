"""Fails if Rust files import each other in a circle: import_circles.py SOURCE_FOLDER [ALLOWED].

A file imports the file that defines a name, however many re-exports lie between. A re-export alone
is no import, and nor is anything in a test module. A method call names no path, so it is not seen.
Each line of ALLOWED lists the files of one circle that is accepted, and `#` starts a comment.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|(r(\#*)".*?"\2|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w+|::|\S)""",
    re.DOTALL,
)
DEFINERS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}

Segments = tuple[str, ...]
Graph = dict[Path, set[Path]]


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    uses: dict[str, Segments] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    imported: list[Segments] = field(default_factory=list)
    words: set[str] = field(default_factory=set)

    def walk(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self

    def find(self, name: str, seen: frozenset[object] = frozenset()) -> "Module | Path | None":
        """The module of that name, or the file that defines the item."""
        if (self, name) in seen:
            return None
        seen |= {(self, name)}
        if name in ("self", "super", "crate"):
            return {"self": self, "super": self.parent, "crate": self.root()}[name]
        if name in self.children:
            return self.children[name]
        if name in self.uses:
            return self.resolve(self.uses[name], seen)
        if name in self.defined:
            return self.file
        for glob in self.globs:
            module = self.resolve(glob, seen)
            if isinstance(module, Module) and (found := module.find(name, seen)):
                return found
        return None

    def resolve(
        self, path: Segments, seen: frozenset[object] = frozenset()
    ) -> "Module | Path | None":
        """As `find`, for a path. Another crate's gives `None`."""
        found = self.find(path[0], seen)
        for name in path[1:]:
            if isinstance(found, Module):
                # A name that a macro made has no definition to see.
                found = found.find(name, seen) or (found.file if name in found.words else None)
        return found


def tokens_of(file: Path) -> list[str]:
    return [match[1] for match in TOKEN.finditer(file.read_text()) if match[1]]


def closing(tokens: list[str], opening: int) -> int:
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index] == "{") - (tokens[index] == "}")
        if depth == 0:
            return index
    raise ValueError("a brace is not closed")


def use_tree(tokens: list[str]) -> Iterator[tuple[str, Segments]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[Segments] = [()]
    path: Segments = ()
    alias = None
    for previous, token in zip(["", *tokens], [*tokens, ","], strict=True):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                whole = prefixes[-1] + (() if path == ("self",) else path)
                yield alias or whole[-1], whole
            path, alias = (), None
            if token == "}":
                prefixes.pop()
        elif previous == "as":
            alias = token
        elif token not in ("::", "as", "$"):
            path += (token,)


def parse(module: Module, tokens: list[str], folder: Path) -> None:
    """Reads a module's tokens. Its children's files are in `folder`."""
    index = depth = start = 0
    while index < len(tokens):
        token, head = tokens[index], "".join(tokens[start:index])
        end = index
        if token == "use" and tokens[index + 1] != "<":
            end = tokens.index(";", index)
            for name, path in use_tree(tokens[index + 1 : end]):
                if name == "*":
                    module.globs.append(path[:-1])
                    continue
                module.uses[name] = path
                # A trait is imported for its methods, so its name may not come again.
                if not re.search(r"pub(\([\w:]+\))?$", head):
                    module.imported.append(path)
        elif token == "mod":
            name, is_inline = tokens[index + 1], tokens[index + 2] == "{"
            end = closing(tokens, index + 2) if is_inline else index + 2
            places = [folder / path for path in (name, *re.findall(r'\bpath="(.*?)"', head))]
            if re.search(r"cfg\((all\()?(doc)?test\b", head):
                pass
            elif is_inline:
                child = module.children[name] = Module(module.file, module)
                parse(child, tokens[index + 3 : end], places[-1])
            else:
                parse_files(module, name, places)
        elif token.isidentifier():
            while tokens[end + 1 : end + 2] == ["::"] and tokens[end + 2].isidentifier():
                end += 2
            module.words.update(tokens[index : end + 1 : 2])
            previous, is_call = tokens[index - 1], tokens[end + 1 : end + 2] in (["("], ["!"])
            if previous == "!" and tokens[index - 2] == "macro_rules":
                module.defined.add(token)
            elif depth == 0 and previous in DEFINERS:
                module.defined.add(token)
            elif previous not in (".", "::") and (end > index or token[0].isupper() or is_call):
                module.imported.append(tuple(tokens[index : end + 1 : 2]))
        depth += (token == "{") - (token == "}")
        index = end + 1
        if tokens[end] in (";", "{", "}"):
            start = index


def parse_files(parent: Module, name: str, places: list[Path]) -> None:
    """Reads each file that a `cfg` may choose for a module. Paths lead into the first."""
    for place in places:
        for file in {place, place.with_suffix(".rs"), place / "mod.rs"}:
            if file.is_file():
                child = Module(file, parent)
                parent.children[str(file) if name in parent.children else name] = child
                parse(child, tokens_of(file), place)


def imports(source: Path) -> Graph:
    crate = Module(source / "lib.rs", None)
    parse(crate, tokens_of(crate.file), source)
    graph: Graph = {module.file: set() for module in crate.walk()}
    for module in crate.walk():
        for path in module.imported:
            if isinstance(file := module.resolve(path), Path) and file != module.file:
                graph[module.file].add(file)
    return graph


def circles(graph: Graph) -> set[frozenset[Path]]:
    """Each largest group of files that all reach each other."""
    reached = {file: set(targets) for file, targets in graph.items()}
    for middle in graph:
        for targets in reached.values():
            if middle in targets:
                targets |= reached[middle]
    groups = (frozenset(to for to in reached[file] if file in reached[to]) for file in graph)
    return {group for group in groups if group}


def main(source: Path, allowed_list: Path | None = None) -> int:
    lines = allowed_list.read_text().splitlines() if allowed_list else []
    listed = (line.partition("#")[0].split() for line in lines)
    allowed = {frozenset(source / name for name in names) for names in listed if names}
    graph = imports(source)
    found = circles(graph)
    for circle in sorted(found - allowed, key=min):
        print("these files import each other in a circle:")
        for file in sorted(circle):
            print(
                f"    {file} ->", *(to.relative_to(source) for to in sorted(graph[file] & circle))
            )
    for circle in sorted(allowed - found, key=min):
        print(f"{allowed_list} lists a circle that is not there:", *sorted(circle))
    return int(found != allowed)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
