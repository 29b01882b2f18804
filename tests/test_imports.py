"""Imports run one way, and the checker stays independent of what it checks."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import xeplan.planner

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(("xeplan", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for folder in ("models", "solvers", "planner")
    for path in (ROOT / folder).rglob("*.py")
}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}
IO = "os sys io pathlib subprocess socket shutil tempfile tomllib logging rich"


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


GRAPH = nx.DiGraph({name: list(imports(tree)) for name, tree in TREES.items()})


def within(name, packages):
    name = name.removeprefix("xeplan.") + "."
    return any(name.startswith(f"{package}.") for package in packages.split())


@pytest.mark.parametrize(
    ("package", "banned"),
    [
        ("models", f"solvers planner z3 {IO}"),
        ("solvers", "planner models.kernel"),
        (
            "planner.checker",
            "planner.rules planner.targets models.tiling models.claims models.relations solvers z3",
        ),
        ("planner.api", "planner.cli"),
    ],
)
def test_nothing_banned_is_imported_even_indirectly(package, banned):
    members = [name for name in FILES if within(name, package)]
    chains = [chain for name in members for chain in nx.shortest_path(GRAPH, name).values()]
    assert members and not [" -> ".join(chain) for chain in chains if within(chain[-1], banned)]


def test_models_neither_open_nor_print():
    nodes = [node for name in TREES if within(name, "models") for node in ast.walk(TREES[name])]
    called = {getattr(node.func, "id", "") for node in nodes if isinstance(node, ast.Call)}
    assert called and not called & {"open", "print", "input"}


def test_every_public_name_exists_and_is_documented():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    for name in xeplan.planner.__all__:
        assert getattr(xeplan.planner, name).__name__ == name and name in words


@pytest.mark.parametrize(
    "planning",
    [
        "from xeplan.planner import plan, read; plan(read(sys.argv[1]))",
        "from xeplan.planner import cli; cli.run(['plan', sys.argv[1], '-q', '-o', os.devnull])",
    ],
    ids=["python", "command"],
)
def test_planning_loads_only_what_it_needs(planning):
    script = f"import os, sys; {planning}; print(*sys.modules)"
    argv = [sys.executable, "-c", script, ROOT / "examples/gemm.mlir"]
    loaded = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()
    unneeded = (
        "rich jinja2 ml_dtypes planner.toolchain planner.probing planner.builder "
        "planner.converting planner.report.page planner.explaining.fixes "
        "planner.explaining.reasons planner.explaining.exploring"
    )
    assert "xeplan.planner.pipeline" in loaded
    assert [name for name in loaded if within(name, unneeded)] == []
