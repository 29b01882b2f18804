"""Races between subgroups, which no lockstep run shows.

A kernel reads as if one agent ran it in order. So two accesses that may meet, one of them a store,
need the same owners or a barrier between them.
"""

from xeplan.planner.checker.context import Context
from xeplan.planner.checker.races.accesses import accesses_of
from xeplan.planner.checker.races.barriers import check_barriers
from xeplan.planner.checker.races.coverage import check_coverage
from xeplan.planner.checker.races.order import Order
from xeplan.planner.checker.views import Views


def check_races(cx: Context, views: Views) -> None:
    if cx.workgroup and cx.setting.subgroups > 1:
        barriers = check_barriers(cx, views.scalars)
        if not cx.failed:
            check_coverage(cx, views)
        Order(cx, views.scalars, accesses_of(cx, views), barriers).walk(cx.kernel.body.ops)
