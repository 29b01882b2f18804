"""What the page says of a plan agrees with the report, and with the text that `plan` writes."""

import re

import pytest

from benchmarks.generators.graphs import dense
from tests.planner.explaining.test_golden import REGRIDDED, RELOADED, negate
from tests.planner.report.test_page import EXAMPLES, GEMM
from tests.support import files
from tests.support.browser import page_for
from xeplan.planner import explain, plan, show_html
from xeplan.planner.emit.writer import write
from xeplan.planner.explaining import exploring
from xeplan.planner.report.listing import listing
from xeplan.planner.report.sheet import Sheet

CASES = {
    "moved": (REGRIDDED, {}),
    "planned already": (plan(REGRIDDED).mlir(), {}),
    "replanned": (plan(REGRIDDED).mlir(), {"replan": True}),
    "rewritten": (negate("24x40xf16", subgroups=1), {}),
    "ops removed": (files.kernel("other/gather_dense"), {}),
    "prefetched": (GEMM, {"prefetch": 2}),
    "spilling": ((EXAMPLES / "attention.mlir").read_text(), {"grf": 128}),
    "reduced across subgroups": (
        (EXAMPLES / "softmax.mlir").read_text(),
        {"pins": {"%x": "sg_layout = [1, 8]"}},
    ),
    "dense": (dense(14, 3), {}),
    "odd spacing": ("\ufeff// größe\n" + GEMM.replace("    ", "\t").replace("\n", "\r\n"), {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    text, options = CASES[request.param]
    _, (attempt,) = page_for(text, **options)
    assert attempt.report.planned
    return Sheet(attempt.report, attempt), attempt


def test_every_conversion_barrier_and_rewrite_is_listed_with_a_node(case):
    sheet, attempt = case
    report = attempt.report
    listed = {
        what: [one for one in sheet.additions if one.what == what]
        for what in ("conversion", "barrier", "rewrite")
    }
    assert sorted((x.kind, x.line, x.cost) for x in listed["conversion"]) == sorted(
        (x.kind, x.line, x.cost) for x in report.conversions
    )
    assert sorted(x.reason for x in listed["rewrite"]) == sorted(x.message for x in report.rewrites)
    assert sum(one.executions for one in listed["barrier"]) == report.messages.barrier
    assert sum(one.cost for one in listed["barrier"] if not one.included) == sum(
        entry.cost for entry in report.costs if entry.value == "barrier"
    )
    assert all(one.reason and sheet.node_at(one.place) is not None for one in sheet.additions)


def test_the_chart_adds_up_to_the_report(case):
    sheet, attempt = case
    profile, report = sheet.profile, attempt.report
    assert sum(step.cost for step in profile.steps) == report.cost
    assert profile.fullest.live_bytes == report.register_bytes
    assert sum(size for _, size in profile.live_at_peak) == report.register_bytes
    warned = any("expect spills" in one.message for one in report.diagnostics)
    assert (profile.fullest.live_bytes > profile.room_bytes) == warned


def _text(line):
    return line.indent + "".join(text for text, _ in line.pieces)


def test_the_listing_holds_both_texts_and_marks_what_differs(case):
    _, attempt = case
    source = attempt.job.source
    text, marks = write(source, [attempt.plan])
    rows = listing(source.text, text, marks)
    given = source.text.text.removeprefix("\ufeff").splitlines()
    assert [(row.line, _text(row.given)) for row in rows if row.given] == list(enumerate(given, 1))
    planned = text.removeprefix("\ufeff").splitlines()
    assert [_text(row.planned) for row in rows if row.planned] == planned
    for row in (row for row in rows if row.given and row.planned):
        kept = ["".join(t for t, new in x.pieces if not new) for x in (row.given, row.planned)]
        assert kept[0] == kept[1]
        if result := re.match(r"\s*%\w+ =", _text(row.given)):
            assert _text(row.planned).startswith(result[0])


def test_the_gemm_peaks_at_its_product():
    _, (attempt,) = page_for(GEMM, pins={"%next": "sg_layout = [8, 4]"})
    profile = Sheet(attempt.report, attempt).profile
    assert profile.dearest.op.name == profile.fullest.op.name == "xegpu.dpas"
    # 32x64 sums of four bytes; 32x32 and 32x64 operands of two.
    live = [(value.name, size) for value, size in profile.live_at_peak]
    assert live == [("%acc", 8192), ("%b", 4096), ("%a", 2048)]


def test_no_message_of_a_plan_or_a_refusal_is_missing_from_the_page():
    unreadable = negate("64x64xf32").replace("@m ", "@bad ").replace("negf %x", "negf %none")
    source = REGRIDDED + RELOADED.replace("@m ", "@other ") + unreadable
    text = re.sub("</?code>", "`", page_for(source)[0]).replace("&lt;", "<").replace("&gt;", ">")
    text = text.replace("&#39;", "'")
    reports = plan(source).report.kernels
    assert [report.status for report in reports] == ["optimal", "unsatisfiable", "error"]
    for report in reports:
        said = [*report.diagnostics, *report.conflict, *report.fixes]
        assert said and all(one.message in text for one in said)


def test_explain_names_each_rewrite_and_what_would_come_of_none():
    result = explain(files.kernel("traps/no_block_fits"))
    (report,) = result.report.kernels
    assert report.rewrites
    for one in report.rewrites:
        assert re.search(rf":{one.line}:\d+: note: {re.escape(one.message)}", result.summary)
    assert "with `--no-rewrite`, there is no plan, because:" in result.summary
    assert "--no-rewrite" not in explain(GEMM).summary


def test_the_files_own_cost_is_labelled_as_modelled():
    summary = plan(REGRIDDED, replan=True).summary
    (line,) = (line for line in summary.splitlines() if "file's own layouts" in line)
    assert "our model" in line and "--verify" in line
    assert "layouts, in our model" in page_for(REGRIDDED, replan=True)[0]


def test_the_reasons_get_only_the_time_that_the_alternatives_leave(monkeypatch):
    left = []

    def use_up(one, count, at, differ, deadline):
        deadline._cpu_end = 0
        return top(one, count, at, differ, deadline)

    def record(attempt, value, deadline):
        left.append(deadline.left)
        return []

    top = exploring.top
    monkeypatch.setattr(exploring, "top", use_up)
    monkeypatch.setattr("xeplan.planner.report.sheet.without_moving", record)
    show_html(REGRIDDED, time_limit=400)
    assert left
    assert 0 < max(left) <= 100
