"""The shape of the Rust code, read from its sources: no import cycles, and `unsafe` only where it is allowed."""

import re
from pathlib import Path

import pytest
from harness import REPOSITORY
from rust_sources import Crate, Name, tokens

ALLOWANCE = re.compile(r'#\[allow\(\s*unsafe_code,\s*reason = "[^"]+"\s*\)\]\s*mod (\w+);')


def crates(*patterns: str) -> list[str]:
    found = [manifest for pattern in patterns for manifest in REPOSITORY.glob(f"{pattern}/Cargo.toml")]
    return sorted(str(manifest.parent.relative_to(REPOSITORY)) for manifest in found)


def listed_as_unsafe(crate: str) -> set[Name]:
    section = (REPOSITORY / "CONTRIBUTING.md").read_text().partition("## Unsafe code")[2].partition("\n## ")[0]
    row = rf"^\| `(?:broker/)?{crate.removeprefix('broker/')}/src/([\w/]+?)(?:\.rs|/)`"
    return {tuple(path.split("/")) for path in re.findall(row, section, re.MULTILINE)}


LAYERED = crates("broker/*", "plugin-sdk", "plugin-sdk/*")
WORKSPACE = LAYERED + crates("plugins/*", "tests")


@pytest.mark.parametrize("crate", LAYERED)
def test_no_modules_import_each_other(crate: str) -> None:
    cycles = Crate(REPOSITORY / crate / "src").cycles()
    assert not cycles, "move what they share into a module below them:\n" + "\n".join(map("; ".join, cycles))


@pytest.mark.parametrize("crate", WORKSPACE)
def test_unsafe_is_only_in_listed_modules_that_give_a_reason(crate: str) -> None:
    assert "[lints]\nworkspace = true\n" in (REPOSITORY / crate / "Cargo.toml").read_text()
    sources = {module: file.read_text() for module, file in Crate(REPOSITORY / crate / "src").files.items()}
    allowed = {(*module, name) for module, source in sources.items() for name in ALLOWANCE.findall(source)}
    unsafe = {module for module, source in sources.items() if "unsafe" in tokens(source)}
    within = {module: next((it for it in allowed if module[: len(it)] == it), module) for module in unsafe}
    assert set(within.values()) == allowed
    assert allowed == listed_as_unsafe(crate), "CONTRIBUTING.md lists other modules"


def test_the_workspace_denies_unsafe() -> None:
    assert '[workspace.lints.rust]\nunsafe_code = "deny"\n' in (REPOSITORY / "Cargo.toml").read_text()


@pytest.mark.parametrize(
    ("source", "is_cycle"),
    [
        ("use crate::a::A;", True),
        ("use crate::{c::{self, C}, a::{A as Other,},};", True),
        ("use crate::A;", True),
        ("use crate::Globbed;", True),
        ("fn f() { super::a::A::<u8>::new(); }", True),
        ("use crate::c::C;", True),
        ("use crate::Shared;", False),
        ('// crate::a::A\nconst S: [&str; 2] = ["crate::a::A", r#"" crate::a::A"#];', False),
        ("const QUOTE: char = '\"'; fn f<'a>(a: &'a crate::A) -> &'a str { \"\" }", True),
        ("#[cfg(test)]\nmod tests { use crate::a::A; }", False),
        ("#[cfg(test)]\nmod tests;\nuse crate::a::A;", True),
    ],
)
def test_a_cycle_is_found_however_it_is_written(tmp_path: Path, source: str, is_cycle: bool) -> None:
    files = {
        "lib.rs": "pub use a::A; pub use a::inner::*; pub struct Shared;",
        "a/mod.rs": "pub struct A; use inner::Globbed;",
        "a/inner.rs": "use super::A; use crate::b::B; pub struct Globbed;",
        "b.rs": f"pub struct B;\n{source}\n",
        "c.rs": "use crate::a::A; pub struct C;",
    }
    (tmp_path / "a").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert bool(Crate(tmp_path).cycles()) == is_cycle
