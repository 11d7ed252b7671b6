"""Two versions of a plugin, made as its author would make them; and a broker to deploy them to."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BINARY, REPOSITORY
from released.nodes import Node, running

from .tools import ORDERS, plugin

# Always the same, so that cargo builds only what has changed since the last run.
PROJECTS = REPOSITORY / "target/deployed-plugin"
# Where `tests/run` installs Rust with the Wasm target, if the default one lacks it.
TOOLCHAIN = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sluice/wasm-toolchain/bin"
CRATES = """[dependencies]
regex = { version = "1", default-features = false, features = ["std"] }
uuid = { version = "1", features = ["v4", "rng-getrandom"] }
"""


@pytest.fixture(scope="session")
def versions(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    project, built = PROJECTS / "tally", tmp_path_factory.mktemp("versions")
    shutil.rmtree(project, ignore_errors=True)
    environment = {**os.environ, "CARGO_TARGET_DIR": str(PROJECTS / "target"), "XDG_CACHE_HOME": str(PROJECTS)}
    if TOOLCHAIN.is_dir():
        environment["PATH"] = f"{TOOLCHAIN}{os.pathsep}{environment['PATH']}"
    subprocess.run([BINARY, "plugin", "new", project], env=environment, check=True)
    # So that no new release of a crate changes the test.
    shutil.copy(REPOSITORY / "tests/guests/everyday/Cargo.lock", project)
    manifest = project / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("[dependencies]\n", CRATES))
    first = (Path(__file__).parent / "tally.rs").read_text()
    second = re.sub(r".* // 1\n|// 2: ", "", first)
    for number, source in enumerate([first, second], 1):
        (project / "src/lib.rs").write_text(source)
        subprocess.run(
            [BINARY, "plugin", "build", project, "-o", built / f"{number}.wasm"], env=environment, check=True
        )
    modules, compiler = sorted(built.glob("*.wasm")), Node(built / "compiler")
    # A debug build is slow to compile them, so one node does it for all.
    with running(compiler):
        compiler.start()
        for module in modules:
            plugin(compiler, "deploy", module, *ORDERS)
    return modules


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Node]:
    """A broker that has yet to `start`."""
    broker = Node(tmp_path / "node")
    with running(broker):
        yield broker
