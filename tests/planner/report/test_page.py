"""The page of `show --html`: its graph, and its behaviour in headless Chromium."""

import json
import re
from itertools import combinations, product
from math import prod
from pathlib import Path

import pytest

from benchmarks.lane_pairs import pairs
from tests.support.browser import page_for
from xeplan.models.tiling import tiling_of
from xeplan.planner import cli
from xeplan.planner.api import commands
from xeplan.planner.api.showing import show_html
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.mlir.program import parse, read
from xeplan.planner.mlir.shorthand import layout_from, tile_of
from xeplan.planner.report import graph

EXAMPLES = Path(__file__).parents[3] / "examples"
GEMM = (EXAMPLES / "gemm.mlir").read_text()


@pytest.fixture(scope="module")
def gemm_page():
    return show_html(GEMM, pins={"%next": "sg_layout = [8, 4]"})


def test_selecting_and_pointing(drive, gemm_page):
    seen = drive(
        gemm_page,
        """
        const look = () => ({
          grid: $("subgroups").toDataURL(),
          line: [lineText().split(" ")[0]],
        });
        const first = look();
        const product = hover("subgroups", 200.5 / 256, 45.5 / 256);
        const lane = hover("lanes", 3.5 / 16, 2.5 / 8);
        click(node("%b"));
        const second = look();
        const replicas = hover("subgroups", 70.5 / 256, 0.5 / 32);
        press(node("%next"), "Enter");
        const third = look();
        press($("lanes"), "ArrowDown", true);
        press($("lanes"), "ArrowRight");
        const paper = () => getComputedStyle(document.body).backgroundColor;
        const themes = [paper(), (click($("theme")), paper())];
        return { first, second, third, product, lane, replicas, keys: readout(), themes };
        """,
    )
    assert (seen["first"]["line"], seen["second"]["line"]) == (["%next"], ["%b"])
    assert seen["first"] == seen["third"]
    assert seen["first"]["grid"] != seen["second"]["grid"]
    # Subgroup 7 has rows 32 to 63 and columns 192 to 255, as 4 x 4 tiles of 8x16.
    assert seen["product"] == ["[45, 200]", "7", "4 of 16", "8", "5 of 8"]
    assert seen["lane"] == ["[42, 195]", "7", "4 of 16", "3", "2 of 8"]
    assert seen["replicas"][:2] == ["[0, 70]", "1, 5, 9, 13, 17, 21, 25, 29"]
    assert seen["keys"] == ["[8, 1]", "0", "4 of 16", "1", "0 of 8"]
    assert len(set(seen["themes"])) == 2


def located(layout, shape, subgroups):
    """What the page must say of each element, from the lists that `models/layout.py` makes."""
    tile, found = tile_of(layout, shape), {}
    share = layout.distributed_shape("sg", shape)
    tiles = list(
        product(*(range(extent // size) for extent, size in zip(share, tile, strict=True)))
    )
    fragments = [layout.elements("lane", lane, tile) for lane in range(16)]
    for subgroup in range(subgroups):
        held = zip(layout.elements("sg", subgroup, shape), product(*map(range, share)), strict=True)
        for element, at in held:
            number, within = zip(*map(divmod, at, tile), strict=True)
            lanes = [lane for lane in range(16) if within in fragments[lane]]
            entry = {
                "subgroups": [],
                "tile": tiles.index(number),
                "tiles": len(tiles),
                "lanes": lanes,
                "register": fragments[lanes[0]].index(within),
                "registers": len(fragments[0]),
            }
            found.setdefault(element, entry)["subgroups"].append(subgroup)
    return found


def test_the_script_agrees_with_the_layout_model(drive, gemm_page):
    cases = [
        (
            layout_from(
                "slice<layout<sg_layout = [2, 4, 1], sg_data = [4, 1, 6], inst_data = [4, 1, 3], "
                "lane_layout = [2, 8, 1], order = [1, 0, 2]>, dims = [1]>",
                (16, 12),
            ),
            (16, 12),
        )
    ]
    for tile, layout, _ in pairs(seed=11, count=80):
        if prod(tile.shape) <= 64:
            # Two subgroups along each dimension, in two rounds of two tiles along the first.
            inst = [1] * layout.flatten()[0].root_rank
            for d, extent in zip(layout.kept, tile.shape, strict=True):
                inst[d] = extent
            block = [size * (1 + (d == layout.kept[0])) for d, size in enumerate(inst)]
            full = layout.with_fields(sg_layout=(2,) * len(inst), sg_data=block, inst_data=inst)
            cases.append((full, tuple(n * (2 if d else 8) for d, n in enumerate(tile.shape))))
    expected = [located(layout, shape, 32) for layout, shape in cases]
    expected = [dict(list(one.items())[::7]) for one in expected]
    asked = [
        {"shape": shape, "axes": [x._asdict() for x in tiling_of(layout, shape)], "at": list(one)}
        for (layout, shape), one in zip(cases, expected, strict=True)
    ]
    body = (
        f"return {json.dumps(asked)}.map(c => c.at.map(at => locate({{...c, ids: [0, 32]}}, "
        "c, at)))"
    )
    assert len(cases) > 30
    assert drive(gemm_page, body) == [list(one.values()) for one in expected]


def test_markup_stays_text_in_a_file_of_several_kernels(drive):
    markup = "</script><img src=x onerror=document.title=1><b id=injected>"
    other = GEMM.replace("gpu.module @gemm", "gpu.module @other").replace("%next", "%second")
    other = other.replace("gpu.func @gemm", f'gpu.func @"{markup}"')
    text = f"// {markup} <!-- \udcff\n{GEMM}{other}"
    program = parse(text, f"{markup}.mlir")
    seen = drive(
        page_for(program)[0],
        """
        const before = $("value").selectedOptions[0].text;
        click($("next"));
        return {
          injected: all("img, #injected").length, scripts: all("script").length,
          title: document.title, tab: $("kernel").selectedOptions[0].text,
          comment: all("#source .given .words")[0].textContent,
          values: [before, $("value").selectedOptions[0].text].map((name) => name.split(" ")[0]),
          line: lineText(),
        };
        """,
    )
    assert (seen["injected"], seen["scripts"]) == (0, 3)
    assert all(markup in seen[key] for key in ("title", "tab", "comment"))
    assert seen["values"] == ["%next", "%second"]
    assert "%second = xegpu.dpas" in seen["line"]


def test_without_a_plan_the_page_shows_the_conflict(drive, tmp_path, capsys):
    file, pin = tmp_path / "conflict.html", "%a=inst_data=[64,16]"
    assert cli.run(["show", str(EXAMPLES / "gemm.mlir"), "--pin", pin, "--html", str(file)]) == 1
    seen = drive(
        file.read_text("utf-8"),
        """const texts = (selector) => all(selector).map((one) => one.textContent.trim());
        return { causes: texts(".conflict p"), fixes: texts(".fixes li"),
                 marked: texts(".node.faulty .name"), hidden: $("inspector").hidden };""",
    )
    printed = capsys.readouterr().err
    assert any("inst_data = [64, 16]" in cause for cause in seen["causes"])
    assert seen["fixes"] and all(
        f"help: {fix}" in printed.replace("`", "") for fix in seen["fixes"]
    )
    assert "%a" in seen["marked"] and seen["hidden"]


def test_the_page_is_whole_and_loads_nothing(gemm_page):
    assert "default-src 'none'" in gemm_page
    assert not re.search(r"\b(src|href)=|url\(|@import|https?:", gemm_page)
    best = commands.explore(GEMM, pins={"%next": "sg_layout = [8, 4]"}).report.kernels[0]
    alternatives = gemm_page.partition('class="alternatives"')[2]
    assert all(f">{other.cost:,}<" in alternatives for other in best.alternatives)
    costs = re.findall(r'>([\d,]+)</td><td class="n">\d+%', gemm_page)
    assert sum(int(cost.replace(",", "")) for cost in costs) == best.cost
    assert gemm_page.count('class="caption regroup"') == len(best.conversions) > 0


def test_replanning_draws_no_dropped_conversion():
    planned = parse(commands.plan(GEMM).mlir())
    assert "convert_layout" in planned.text
    kept, dropped = (page_for(planned, replan=r)[0] for r in (False, True))
    bare = page_for(GEMM)[0]
    for part in ('class="node', "<path d=", 'class="caption regroup"'):
        assert dropped.count(part) == bare.count(part)
    assert kept.count('class="node') > bare.count('class="node')
    assert kept.count('class="caption regroup"') == bare.count('class="caption regroup"')
    layouts = json.loads(re.search(r'id="data">(.*?)</script>', kept)[1])[0]["values"]
    assert all(parse_layout(value["views"][0]["layout"]).rank == 2 for value in layouts)


def test_the_graph_flows_down_and_a_loop_holds_just_its_own_ops():
    kernel = read(EXAMPLES / "attention.mlir").kernels[0]
    drawing = graph.Drawing(kernel, {})
    (loop,) = drawing.bands
    assert {n.value for n in drawing.nodes} - {None} == {
        v for v in kernel.values if v.type.is_vector
    }
    assert all(route[0].y < route[-1].y for route in drawing.routes)
    for node in drawing.nodes:
        inside = node.op.parent is loop.op or bool(node.value and node.value.block)
        assert (loop.y < node.y < loop.y + loop.height) == inside
        assert graph.WIDTH / 2 <= node.x <= drawing.width - graph.WIDTH / 2
    for one, other in combinations(drawing.nodes, 2):
        assert one.y != other.y or abs(one.x - other.x) >= graph.WIDTH
