"""What users install works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import needs

ROOT = Path(__file__).parents[1]
FOLDERS = ("models", "solvers", "planner")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
NO_CACHES = shutil.ignore_patterns("__pycache__")


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A committed copy, as building leaves files behind."""
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=NO_CACHES)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    git = (needs.program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", folder, source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_and_no_other(source, wheel):
    files = (path for folder in FOLDERS for path in (source / folder).rglob("*") if path.is_file())
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {f"xeplan/{path.relative_to(source)}" for path in files}


@pytest.fixture(scope="module", params=["wheel", "git"])
def site(request, source, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    what = wheel if request.param == "wheel" else f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--no-compile", "--target", folder, what)
    return folder


def test_an_installed_copy_runs_beside_a_users_models(site, tmp_path):
    for name in FOLDERS:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this is the user\\'s module')")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(site)])}
    # An editable install shares the namespace, and could stand in for a missing part.
    where = "import xeplan.planner as p, xeplan.models as m, xeplan.solvers as s; "
    where += "print(p.__file__, m.__file__, s.__file__)"
    assert run(sys.executable, "-c", where, env=env, cwd=tmp_path).count(str(site)) == 3
    out = run(site / "bin/xeplan", "plan", ROOT / "examples/gemm.mlir", env=env, cwd=tmp_path)
    assert "sg_layout" in out


def test_an_installed_copy_runs_the_pipeline_example(site, tmp_path):
    needs.llvm()
    example = shutil.copy(ROOT / "examples/linalg_matmul.py", tmp_path)
    out = run(sys.executable, example, env=os.environ | {"PYTHONPATH": str(site)}, cwd=tmp_path)
    assert "spir_kernelcc @matmul_kernel" in out and "matrix_mad" in out
