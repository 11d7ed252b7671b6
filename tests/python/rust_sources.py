"""Reads Rust sources as far as the checks of the code's structure need: their modules, and what each imports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A module's or an item's path from its crate's root.
Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'""",
    re.VERBOSE | re.DOTALL,
)
TOKEN = re.compile(r"\w+|::|\S")


def tokens(source: str) -> list[str]:
    """Without comments and literals of text."""
    return TOKEN.findall(NOT_CODE.sub(" ", source))


def end_of_item(code: list[str], start: int) -> int:
    depth = 0
    for at in range(start, len(code)):
        depth += (code[at] in "{[(") - (code[at] in "}])")
        if depth < 0 or depth == 0 and code[at] in "};":
            return at + (depth == 0)
    return len(code)


def read_tree(code: list[str], at: int, prefix: Name = ()) -> tuple[list[tuple[Name, str]], int]:
    """Reads `a::b`, or `a::{b, c as d}`. Returns each path with the name that it binds, and where they end."""
    if code[at] == "{":
        leaves = []
        while code[at] != "}" and code[at + 1] != "}":
            more, at = read_tree(code, at + 1, prefix)
            leaves += more
        return leaves, at + (1 if code[at] == "}" else 2)
    path = prefix if prefix and code[at] == "self" else (*prefix, code[at])
    if code[at + 1] == "::" and code[at + 2] != "<":
        return read_tree(code, at + 2, path)
    if code[at + 1] == "as":
        return [(path, code[at + 2])], at + 3
    return [(path, path[-1])], at + 1


@dataclass
class Import:
    path: Name
    # The name that a `use` gives it.
    binds: str | None


class Crate:
    """The modules under a `src` folder, one for each file. Unit tests do not count: they may use anything."""

    def __init__(self, src: Path) -> None:
        self.imports: dict[Name, list[Import]] = {}
        self.items: dict[Name, set[str]] = {}
        self.files: dict[Name, Path] = {}
        root = ("lib",) if (src / "lib.rs").exists() else ("main",)
        for file in sorted(src.rglob("*.rs")):
            parts = file.relative_to(src).with_suffix("").parts
            if not any(part.endswith("tests") for part in parts):
                self.files[parts[:-1] if parts[-1] == "mod" or parts == root else parts] = file
        for module, file in self.files.items():
            code = [*tokens(file.read_text()), ";", ";"]
            self.imports[module] = list(self.read(code, module))
            kinds = {"struct", "enum", "trait", "type", "fn", "const", "static"}
            self.items[module] = {name for kind, name in zip(code, code[1:], strict=False) if kind in kinds}

    def read(self, code: list[str], module: Name) -> Iterator[Import]:
        at = 0
        while at < len(code) - 2:
            if code[at : at + 7] == ["#", "[", "cfg", "(", "test", ")", "]"]:
                at = end_of_item(code, at + 7)
            elif code[at] == "mod" and code[at + 2] == "{":
                end = end_of_item(code, at)
                yield from self.read(code[at + 3 : end], (*module, code[at + 1]))
                at = end
            elif code[at + 1] == "::" and (code[at] in ("crate", "super", "self") or (*module, code[at]) in self.files):
                is_use = code[at - 1] == "use"
                leaves, at = read_tree(code, at)
                yield from (Import(absolute(module, path), name if is_use else None) for path, name in leaves)
            elif code[at] == "::":
                at += 2
            else:
                at += 1

    def home(self, path: Name, seen: tuple[Name, ...] = ()) -> Name:
        """The module that defines what a path names, through any re-exports."""
        module = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in self.files)
        if module == path or path in seen:
            return module
        name, *rest = path[len(module) :]
        for found in self.imports[module]:
            if found.binds == name:
                return self.home((*found.path, *rest), (*seen, path))
        for found in self.imports[module]:
            if found.binds == "*" and name not in self.items[module]:
                home = self.home((*found.path[:-1], name), (*seen, path))
                if name in self.items[home]:
                    return home
        return module

    def dependencies(self) -> dict[Name, dict[Name, str]]:
        """For each module, the siblings that it or a module within it imports from, each with an example."""
        graph: dict[Name, dict[Name, str]] = {}
        for module, imports in self.imports.items():
            for found in imports:
                home = self.home(found.path)
                fork = next((at for at, (a, b) in enumerate(zip(module, home, strict=False)) if a != b), None)
                if fork is not None:
                    example = f"{'::'.join(module)} uses {'::'.join(found.path)}"
                    graph.setdefault(module[: fork + 1], {}).setdefault(home[: fork + 1], example)
        return graph

    def cycles(self) -> list[list[str]]:
        """The shortest cycle through each module that is in one, as the imports that make it.

        Cycles are between siblings, at any depth. A module and those within it are one unit, and may use each other.
        """
        graph, found = self.dependencies(), {}
        for start in graph:
            routes: list[tuple[Name, list[str]]] = [(start, [])]
            seen = set()
            for module, route in routes:
                if module == start and route:
                    found[frozenset(route)] = route
                    break
                for other, example in graph.get(module, {}).items():
                    if other not in seen:
                        seen.add(other)
                        routes.append((other, [*route, example]))
        return list(found.values())


def absolute(module: Name, path: Name) -> Name:
    for part in path:
        module = {"crate": (), "super": module[:-1], "self": module}.get(part, (*module, part))
    return module
