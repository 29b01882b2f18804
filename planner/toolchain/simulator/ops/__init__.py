"""What each op means. One table serves whole tiles and lane code, which share most ops."""

from xeplan.planner.toolchain.simulator.machine import Handler
from xeplan.planner.toolchain.simulator.ops import (
    affine,
    arithmetic,
    control,
    memrefs,
    sums,
    transfers,
    vectors,
    xegpu,
    xevm,
)

OPS: dict[str, Handler] = {
    name: handler
    for module in (affine, arithmetic, control, memrefs, sums, transfers, vectors, xegpu, xevm)
    for name, handler in module.OPS.items()
}
