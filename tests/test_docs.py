"""The examples in the README and the manual run, and print what the pages show."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from xeplan.models import report
from xeplan.planner import Report, Weights, cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def with_blocks(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


@pytest.mark.parametrize("page", with_blocks("console"))
def test_commands_run_and_print_the_lines_shown(page, checkout):
    sessions = "".join(blocks(page, "console")).replace("\\\n", "")
    for command, shown in re.findall(
        r"^\$ xeplan (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.MULTILINE
    ):
        line = f"{shlex.quote(sys.executable)} -m xeplan.planner {command}"
        done = subprocess.run(line, shell=True, cwd=checkout, capture_output=True, encoding="utf-8")
        assert done.returncode == (1 if ": error: " in shown else 0), (command, done.stderr)
        printed = {line.rstrip() for line in (done.stdout + done.stderr).splitlines()}
        missing = [line for line in shown.splitlines() if line.strip(" .") and line not in printed]
        assert not missing, command


@pytest.mark.parametrize("page", with_blocks("python"))
def test_python_examples_run(page, checkout):
    script = checkout / "page.py"
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, script], cwd=checkout, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


def test_the_cost_page_has_every_weight():
    weights = (ROOT / "docs/costs.md").read_text().partition("## Weights")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \| ([\d,]+) \|", weights, re.MULTILINE)
    listed = {key: int(n.replace(",", "")) for keys, n in rows for key in re.findall(r"\w+", keys)}
    assert listed == Weights().model_dump()


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_the_command_page_has_every_flag(command, capsys):
    cli.run([command, "--help"])
    flags = re.findall(r"(?m)^  (?:-\w(?: \S+)?, )?(--[\w-]+)", capsys.readouterr().out)
    listed = re.findall(r"--[\w-]+", (ROOT / "docs/cli.md").read_text("utf-8"))
    assert flags and set(flags) <= set(listed)


def test_the_report_page_has_every_key():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/report.md").read_text("utf-8"))
    entries = [one for one in report._Entry.__subclasses__() if one not in (Report, report.Result)]
    assert {key for entry in entries for key in entry.model_fields} <= set(listed)
