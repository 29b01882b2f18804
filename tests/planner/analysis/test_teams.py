"""Workgroup-level kernels in which ids decide who stores a tile, where, and what is in it."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, load, right, store
from tests.support.verifying import verdict
from xeplan.planner import check, plan

MATRIX, TILE = "memref<256x32xf32>", "32x32xf32"
VECTOR = f"vector<{TILE}>"
HEAD = """%id = gpu.subgroup_id : index
    %thread = gpu.thread_id x
    %half = arith.divui %id, %c2 : index
    %odd = arith.remui %id, %c2 : index
    %first = arith.cmpi eq, %id, %c0 : index
    %low = arith.cmpi ult, %id, %c2 : index
"""


def of_four(body, more=""):
    return kernel(f"%X: {MATRIX}, %Y: {MATRIX}{more}", HEAD + body, subgroups=4, grid=1)


def split(accesses, count):
    fields = f"sg_layout = [{count}, 1], sg_data = [{32 // count}, 32], inst_data = [8, 16]"
    layout = f"#xegpu.layout<{fields}, lane_layout = [1, 16], lane_data = [1, 1]>"
    return accesses.replace("] :", f"] <{{layout = {layout}}}> :")


def fill(row="%c0", number="1.0", name="%x"):
    constant = f"\n{name} = arith.constant dense<{number}> : {VECTOR}"
    return constant + store(TILE, MATRIX, f"{row}, %c0", name)


def when(condition):
    return f"%yes = {condition}\nscf.if %yes {{", "%c0", "}"


def at_rows_of(number):
    return f"%row = arith.muli {number}, %c32 : index", "%row", ""


# What stands before a store, its row, and what follows; and how many subgroups may share the tile.
STORES = {
    "the first": (when("arith.cmpi eq, %id, %c0 : index"), 1),
    "the last three": (when("arith.cmpi ne, %id, %c0 : index"), 2),
    "the even": (when("arith.cmpi eq, %odd, %c0 : index"), 1),
    "32 threads": (when("arith.cmpi ult, %thread, %c32 : index"), 2),
    "all": (when("arith.cmpi ult, %id, %c8 : index"), 4),
    "a loop": (("scf.for %i = %id to %c2 step %c8 {", "%c0", "}"), 2),
    "a tile each": (at_rows_of("%id"), 1),
    "a tile for two": (at_rows_of("%half"), 2),
}


@pytest.mark.parametrize("name", STORES)
def test_a_tile_is_shared_only_by_those_that_store_it(name):
    (before, row, after), most = STORES[name]
    shared = of_four(f"{before}{split(fill(row), most)}\n{after}")
    assert check(right(shared).text).report.exit_status == 0
    right(of_four(f"{before}{fill(row)}\n{after}"), level="workgroup")
    if most < 4:
        text = of_four(f"{before}{split(fill(row), 2 * most)}\n{after}")
        assert verdict(text).verdict == "wrong"
        assert "is never stored" in check(text).summary
        assert "race.partial_store" in plan(text).summary


def test_a_range_does_not_hide_a_branch_around_it():
    body = f"""scf.if %first {{
        scf.if %low {{{split(fill(), 2)}
        }} {{sg_id_range = #xegpu.range<[0, 2]>}}
        }}"""
    assert verdict(of_four(body)).verdict == "wrong"
    assert plan(of_four(body)).text is None
    assert check(of_four(body)).report.exit_status == 1


IN_PLACE = f"""{load(TILE, MATRIX, "%c0, %c0", source="%Y")}
    %y = arith.negf %x : {VECTOR}{store(TILE, MATRIX, "%c0, %c0", "%y")}"""


@pytest.mark.parametrize("condition", ["%first", "%low"])
def test_a_team_updates_a_tile_in_place(condition):
    assert "gpu.barrier" not in right(of_four(f"scf.if {condition} {{{IN_PLACE}\n}}")).text


def test_subgroups_outside_a_range_race_if_its_condition_lets_them_in():
    text = of_four(f"""%all = arith.cmpi ult, %id, %c8 : index
        scf.if %all {{{split(IN_PLACE, 2)}
        }} {{sg_id_range = #xegpu.range<[0, 2]>}}""")
    assert "a race" in verdict(text).detail
    assert "race.replicated_store" in plan(text).summary
    assert "race on" in check(text).summary


def test_two_teams_store_one_tile_in_turn():
    body = f"""%high = arith.cmpi uge, %id, %c2 : index
        scf.if %low {{{fill()}
        }}
        scf.if %high {{{fill(number="2.0", name="%y")}
        }}"""
    assert right(of_four(body)).text.count("gpu.barrier") == 1


def test_parts_of_different_tiles_are_not_added_up():
    body = f"""%row = arith.muli %id, %c32 : index{split(load(TILE, MATRIX, "%row, %c0"), 4)}
        %zero = arith.constant 0.0 : f32
        %sum = vector.multi_reduction <add>, %x, %zero [0, 1] : {VECTOR} to f32
        memref.store %sum, %Y[%id, %c0] : {MATRIX}"""
    assert verdict(of_four(body)).verdict == "wrong"
    assert "race.divergent" in plan(of_four(body)).summary
    assert "depends on an id" in check(of_four(body)).summary


def test_parts_of_different_tiles_are_not_exchanged():
    body = f"""%row = arith.muli %id, %c32 : index{split(load(TILE, MATRIX, "%row, %c0"), 4)}
        {split(store(TILE, MATRIX, "%row, %c0"), 1)}"""
    assert verdict(of_four(body)).verdict == "wrong"
    assert plan(of_four(body)).text is None
    assert check(of_four(body)).report.exit_status == 1


def test_an_id_is_followed_through_private_memory():
    body = """%P = memref.alloca() : memref<1xindex>
        memref.store %id, %P[%c0] : memref<1xindex>
        %mine = memref.load %P[%c0] : memref<1xindex>
        %row = arith.muli %mine, %c32 : index"""
    assert right(of_four(body + fill("%row"))).report.kernels[0].level == "subgroup"
    assert "is never stored" in check(of_four(body + split(fill("%row"), 2))).summary


def test_the_second_arm_is_numbered_by_the_range_too():
    body = f"""scf.if %low {{{fill()}
        }} else {{{fill("%c32", name="%y")}
        }} {{sg_id_range = #xegpu.range<[0, 2]>}}"""
    right(of_four(body).replace("64, 1, 1", "96, 1, 1"))


def test_the_arms_of_a_branch_on_an_id_run_side_by_side():
    body = f"""scf.if %low {{{fill("%c8")}
        }} else {{{fill(number="2.0", name="%y")}
        }}"""
    assert "race.no_barrier" in plan(of_four(body)).summary


def test_a_prefetch_by_id_leaves_the_kernel_a_workgroups():
    kind = "!xegpu.tensor_desc<8x16xf32>"
    body = f"""%row = arith.muli %id, %c8 : index
        %ahead = xegpu.create_nd_tdesc %X : {MATRIX} -> {kind}
        xegpu.prefetch_nd %ahead[%row, %c0] : {kind}{IN_PLACE}"""
    assert right(of_four(body)).report.kernels[0].level == "workgroup"


@pytest.mark.parametrize(("number", "level"), [("%half", "workgroup"), ("%id", "subgroup")])
def test_subgroups_that_update_one_tile_do_it_together(number, level):
    body = f"%row = arith.muli {number}, %c32 : index" + IN_PLACE.replace("[%c0,", "[%row,")
    assert right(of_four(body)).report.kernels[0].level == level


@pytest.mark.parametrize(("condition", "races"), [("%low", True), ("%first", False)])
def test_a_scalar_update_races_if_several_subgroups_enter_its_branch(condition, races):
    body = f"""scf.if {condition} {{
          %old = memref.load %N[%c0] : memref<1xf32>
          %new = arith.addf %old, %old : f32
          memref.store %new, %N[%c0] : memref<1xf32>
        }}{fill()}"""
    text = of_four(body, ", %N: memref<1xf32>")
    if races:
        [report] = plan(text).report.kernels
        assert [cause.rule for cause in report.conflict] == ["race.no_barrier"]
    else:
        right(text)


def test_an_atomic_that_may_overtake_a_tile_in_a_branch_is_refused():
    body = f"""scf.if %low {{{fill()}
          %old = memref.generic_atomic_rmw %Y[%c0, %thread] : {MATRIX} {{
          ^bb0(%now: f32):
            memref.atomic_yield %now : f32
          }}
        }}"""
    assert "race.no_barrier" in plan(of_four(body)).summary
