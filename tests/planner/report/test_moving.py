"""Finding one's way on the page, in Chromium: the graph, the search, many kernels, the keys."""

import re

import pytest

from benchmarks.many_kernels import gemms
from tests.planner.explaining.test_golden import REGRIDDED
from tests.planner.report.test_page import EXAMPLES
from tests.support import needs
from tests.support.browser import page_for
from xeplan.planner import read


@pytest.fixture(scope="module")
def attention():
    return page_for(EXAMPLES / "attention.mlir")[0]


@pytest.fixture(scope="module")
def flash():
    path = needs.shared() / "corpus/imex/WG/flash_attention_fwd.mlir"
    return page_for(path, replan=True)[0], read(path).kernels[0]


CHOOSING = {
    1400: 'type($("value"), option.value)',
    720: 'type($("search"), option.text.split(" ")[0])',
}


@pytest.mark.parametrize("width", CHOOSING)
def test_the_graph_fits_and_every_value_comes_into_view_with_its_neighbours(drive, flash, width):
    text, kernel = flash
    seen = drive(
        text,
        """
        const whole = shown(".node").every(inView);
        const box = shown("svg[role=group] .band")[0].getBoundingClientRect();
        const visited = [...$("value").options].map((option) => {
          CHOOSE;
          const near = shown(".node:is(.selected, .input, .user)");
          const large = shown(".node.selected rect")[0].getBoundingClientRect().width > 90;
          return { name: marked("selected")[0], inputs: marked("input"), users: marked("user"),
                   visible: near.every(inView), named: large || all("#tags .selected").length > 0,
                   line: inside(all("#source .selected .words")[0], $("source")) };
        });
        return { whole, filled: box.height / $("graphs").clientHeight, width: innerWidth,
                 sideways: document.documentElement.scrollWidth > innerWidth, visited };
        """.replace("CHOOSE", CHOOSING[width]),
        width,
    )
    assert (seen["whole"], seen["sideways"], seen["width"]) == (True, False, width)
    assert seen["filled"] > 0.3
    for one in seen["visited"]:
        assert one["visible"] and one["named"] and one["line"], one
    computed = [v for v in kernel.values if v.type.is_vector and not v.op.regions]
    computed = [v for v in computed if _unconverted(v) is v and kernel.uses(v)]
    assert len(computed) > 60
    found = {one["name"]: one for one in seen["visited"]}
    for value in computed:
        inputs = {_unconverted(v).name for v in value.op.operands if v.type.is_vector}
        assert set(found[value.name]["inputs"]) == inputs
        assert all(value.name in found[name]["users"] for name in inputs)


def _unconverted(value):
    while value.op.name == "xegpu.convert_layout":
        value = value.op.operands[0]
    return value


def test_pan_and_zoom(drive, attention):
    seen = drive(
        attention,
        """
        const box = () => node("%p").querySelector("rect").getBoundingClientRect();
        const middle = () => [box().x + box().width / 2, box().y + box().height / 2];
        const wheel = (deltaY) => {
          const [clientX, clientY] = middle();
          const init = { deltaY, clientX, clientY, bubbles: true, cancelable: true };
          return !node("%p").dispatchEvent(new WheelEvent("wheel", init));
        };
        const pointer = (type, clientX, clientY, pointerId = 1) => node("%p").dispatchEvent(
          new PointerEvent(type, { clientX, clientY, pointerId, bubbles: true }));
        const first = box().width;
        const trapped = wheel(100);
        for (const _ of [1, 2]) click($("zoom-in"));
        const [before, small] = [middle(), box().width];
        wheel(-150);
        const [after, large] = [middle(), box().width];
        pointer("pointerdown", 200, 300); pointer("pointermove", 180, 270); pointer("pointerup");
        click(node("%p"));
        const [dragged, selected] = [middle(), marked("selected")];
        pointer("pointerdown", 200, 300); pointer("pointerdown", 300, 300, 2);
        pointer("pointermove", 350, 300, 2); pointer("pointerup"); pointer("pointerup", 0, 0, 2);
        const pinched = box().width;
        press(document.body, "0");
        return { first, trapped, before, small, after, large, dragged, selected, pinched,
                 last: box().width };
        """,
    )
    assert not seen["trapped"]
    assert seen["first"] < seen["small"] < seen["large"]
    assert seen["after"] == pytest.approx(seen["before"], abs=2)
    assert seen["dragged"] == pytest.approx([seen["after"][0] - 20, seen["after"][1] - 30], abs=1)
    assert seen["selected"] == ["%s"]
    assert seen["pinched"] == pytest.approx(1.5 * seen["large"], rel=0.02)
    assert seen["last"] == pytest.approx(seen["first"])


def test_the_keys_reach_every_part(drive, attention):
    seen = drive(
        attention,
        """
        const keys = (start, ...names) => {
          start.focus();
          return names.map((key) => (press(document.activeElement, key), marked("selected")[0]));
        };
        const stops = (root) => all("button, .node", root).filter((x) => x.tabIndex >= 0).length;
        const graph = keys(node("%s"), "ArrowUp", "ArrowUp", "ArrowDown", "ArrowRight");
        const focus = nameOf(document.activeElement);
        const chart = keys(shown(".strips")[0], "End", "ArrowLeft");
        const stored = (keys(shown(".strips")[0], "End"), $("value").selectedOptions[0].text);
        keys(document.body, "/");
        const field = document.activeElement.id;
        type($("search"), "max_c");
        const searched = keys($("search"), "Enter");
        const text = keys($("source"), "ArrowDown", "ArrowUp", "ArrowUp");
        type($("search"), "%tv =");
        keys($("search"), "Enter");
        const descriptor = lineText();
        const rows = shown(".costs tbody tr").slice(1, 3).map((row) => row.cells[0].innerText);
        const table = keys(shown(".costs button")[0], "ArrowDown", "ArrowDown");
        return { graph, focus, chart, stored, field, searched, text, descriptor, rows, table,
                 stops: [stops($("graphs")), stops(shown(".costs")[0])] };
        """,
    )
    assert seen["graph"] == ["%kt", "%k", "%kt", "%s"]
    assert (seen["focus"], seen["field"], seen["searched"]) == ("%s", "search", ["%max_col"])
    assert seen["chart"][0] == "xegpu.store_nd" != seen["chart"][1]
    assert seen["stored"].startswith("store_nd (line ")
    assert seen["text"] == ["%maxs", "%max_col", "%max_row"]
    assert seen["descriptor"].startswith("%tv = xegpu.create_nd_tdesc")
    assert seen["table"] == seen["rows"]
    assert seen["stops"] == [1, 2]


def test_a_conversion_leads_to_its_node_its_layout_and_its_line(drive):
    text, (attempt,) = page_for(REGRIDDED)
    moved = next(one for one in attempt.report.conversions if one.kind == "slm")
    seen = drive(
        text,
        """
        const row = shown(".additions tbody tr")[0];
        click(row.querySelector(".link"));
        const layout = $("layout").textContent;
        click(shown(".additions .barrier").find((x) => /race/.test(x.innerText))
          .querySelector(".to-line"));
        const [line, graph] = [$("source"), $("flow")].map((x) => x.getBoundingClientRect());
        return { cells: [...row.cells].map((cell) => cell.innerText), layout, line: lineText(),
                 barred: shown(".node.selected .barrier").length,
                 both: graph.top >= 0 && graph.bottom <= line.top && line.bottom <= innerHeight };
        """,
        720,
    )
    kind, value, line, reason, _, cost = seen["cells"]
    assert (kind, value, line) == ("slm conversion", moved.value, str(moved.line))
    assert "goes through SLM" in reason and "without moving" in reason
    assert cost == f"{moved.cost:,}"
    assert f"#xegpu.{seen['layout']}" == moved.target_layout
    assert seen["line"].startswith("xegpu.store_nd") and seen["barred"] == 1 and seen["both"]


def test_a_file_of_24_kernels(drive):
    source = gemms(24, alike=True).replace("%next", "%last")
    source = source.replace("%last", "%next", 2 * 23)
    seen = drive(
        page_for(source, "%last")[0],
        """
        const now = () => [$("kernel").selectedOptions[0].text.split(" ")[0], marked("selected")[0],
          shown(".node").every(inView), inside(all("#source .selected .words")[0], $("source"))];
        const steps = [now()];
        const then = (act) => (act(), steps.push(now()));
        then(() => press(document.body, "]"));
        then(() => (click(node("%b")), click($("next"))));
        then(() => press(document.body, "["));
        then(() => (type($("search"), "gemm17"), press($("search"), "Enter")));
        then(() => ($("overview").showPopover(), click(all("#overview button")[9])));
        then(() => click(all("#source .line")[26 * 4 + 16]));
        then(() => (type($("search"), "last"), press($("search"), "Enter")));
        const header = document.querySelector("header");
        return { steps, open: $("overview").matches(":popover-open"),
                 fits: all("header > *:not([popover]), nav > button").every(
                   (part) => inside(part, header)) };
        """,
        720,
    )
    assert [step[:2] for step in seen["steps"]] == [
        *(["24/24", "%last"], ["1/24", "%next"], ["2/24", "%next"], ["1/24", "%b"]),
        *(["18/24", "%next"], ["10/24", "%next"], ["5/24", "%a"], ["24/24", "%last"]),
    ]
    assert all(whole for _, _, whole, _ in seen["steps"][1:6])
    assert all(line for _, _, _, line in seen["steps"])
    assert seen["fits"] and not seen["open"]


def _luminance(colour):
    shares = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (x / 12.92 if x < 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("dark", [False, True])
def test_text_stands_out_in_the_systems_colours(drive, dark):
    seen = drive(
        page_for(REGRIDDED)[0],
        """
        const paper = (x) => {
          const colour = getComputedStyle(x).backgroundColor;
          return colour.startsWith("rgba") ? paper(x.parentElement) : colour;
        };
        const written = all("body :not(svg *, script, option)").filter((x) => x.offsetWidth &&
          [...x.childNodes].some((child) => child.nodeType === 3 && child.data.trim()));
        const drawn = shown(".node text").map((x) =>
          [x, x.parentNode.querySelector("rect")].map((part) => getComputedStyle(part).fill));
        return { page: paper(document.body),
                 pairs: [...written.map((x) => [getComputedStyle(x).color, paper(x)]), ...drawn] };
        """,
        dark=dark,
    )
    assert (_luminance(seen["page"]) < 0.5) == dark
    assert len(seen["pairs"]) > 100
    for pair in set(map(tuple, seen["pairs"])):
        low, high = sorted(map(_luminance, pair))
        assert (high + 0.05) / (low + 0.05) >= 4.5, pair
