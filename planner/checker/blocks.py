"""Block loads, stores and prefetches: the message exists, and delivers what the layout claims."""

from math import prod

from xeplan.models.chips import BlockMessage
from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.models.layout import Shape
from xeplan.planner.checker.context import Context, descriptor_of, is_splat, written
from xeplan.planner.checker.forms import Grid, LayoutForm, lanes_of, spell, spell_lanes

# Longer vectors abort the SPIR-V back end of stock LLVM 22.
_LANE_ELEMENTS_ON_22 = 16


def messages(cx: Context, op: Op, bits: int) -> list[BlockMessage]:
    chip = cx.setting.chip
    rows = {"xegpu.load_nd": chip.loads, "xegpu.store_nd": chip.stores}.get(
        op.name, chip.prefetches
    )
    return [row for row in rows if row.bits == bits]


def check_block(cx: Context, op: Op) -> None:
    descriptor = descriptor_of(op)
    if descriptor is None or not descriptor.type.shape:
        return
    kind, form = descriptor.type, cx.form(op)
    verb = op.name.removeprefix("xegpu.").removesuffix("_nd")
    _check_descriptor(cx, op, descriptor)
    if (op, "layout") not in cx.forms or cx.chooses_tile(form):
        return
    if op.results and form.lane is None and (lane := cx.of(op.results[0]).lane):
        axes = lane.axes[-len(kind.shape) :]
        form = form._replace(lane=Grid(axes) if len(axes) == len(kind.shape) else None)
    tile = form.tile(kind.shape)
    if kind.array_length > 1 and op.results and cx.blocked:
        fault: str | None = "array_length does not survive distribution and blocking"
    elif len(tile) == 1:
        fault = _run_fault(cx, op, tile[0], kind.bits, form.lane)
    elif prod(tile[:-2]) > 1:
        fault = "its batch dimensions must be 1"
    else:
        fault = _block_fault(cx, op, descriptor, form)
    if fault:
        blocks = f"{kind.array_length} blocks of " if kind.array_length > 1 else ""
        what = f"{blocks}{spell(tile)} {kind.element}"
        cx.error(op, f"no instruction can {verb} {what} through `{descriptor.name}`: {fault}")
        return
    count = prod(tile) * kind.array_length // 16
    stock = not cx.compiler.long_vectors
    if stock and verb != "prefetch" and count > _LANE_ELEMENTS_ON_22:
        cx.warn(
            op,
            f"this {verb} gives each lane {count} elements, and the SPIR-V back end of stock "
            f"LLVM 22 takes {_LANE_ELEMENTS_ON_22}; pass --long-vectors if yours is patched",
        )


def _run_fault(cx: Context, op: Op, length: int, bits: int, lane: Grid | None) -> str | None:
    if op.name == "xegpu.prefetch_nd":
        return "there is no 1-D block prefetch"
    if bits % 8:
        return "1-D blocks hold whole bytes"
    lengths = [16 * run for run in (*cx.setting.chip.runs, *([16] if bits == 8 else []))]
    if length not in lengths:
        return f"1-D blocks hold {_either(lengths)} elements"
    if lane and lane.axes != lanes_of(1, (16,), (1,)).axes:
        return f"it deals them out one to a lane, not as {spell_lanes(lane)}"
    return None


def _either(numbers: list[int] | Shape) -> str:
    *rest, last = sorted(set(numbers))
    return f"{', '.join(map(str, rest))} or {last}" if rest else str(last)


def _delivers(cx: Context, row: BlockMessage, lane: Grid) -> bool:
    """Whether the message puts each element in the lane and register that `lane` claims."""
    spellings = [row.lane_data]
    # These fill the same registers as a run of single elements would.
    if cx.compiler.folds_lane_data and (
        row.variant == "transpose" or (row.variant, row.bits) == ("transform", 8)
    ):
        spellings += [(1, 1)] if row.bits >= 8 else []
    return any(lane.axes == lanes_of(len(lane.axes), row.lane_layout, d).axes for d in spellings)


def _block_fault(cx: Context, op: Op, descriptor: Value, form: LayoutForm) -> str | None:
    kind, lane = descriptor.type, form.lane
    height, width = form.tile(kind.shape)[-2:]
    rows = messages(cx, op, kind.bits)
    if not rows:
        return f"{cx.setting.chip.name} has no such message for {kind.bits}-bit elements"
    # A prefetch fills no register, and a store's default lanes follow from its width.
    if lane and op.name != "xegpu.prefetch_nd":
        rows = [row for row in rows if _delivers(cx, row, lane)]
        if not rows:
            return f"no {kind.bits}-bit block is held as {spell_lanes(lane)}"
    fitting = [row for row in rows if row.width == width]
    count = kind.array_length
    # The peephole pass halves such a block whatever its lanes are, unless it is transposed.
    stacks = cx.compiler.forms_arrays and not cx.compiler.checks_arrays and len(kind.shape) == 2
    pairs = op.name == "xegpu.store_nd" or (lane and lane.counts[0] == 1 and lane.data[-1] > 1)
    if stacks and pairs and kind.bits == 8 and width > 16 and count == 1:
        return "the compiler makes blocks of bytes 16 wide, which takes one byte a lane"
    if not fitting and count == 1 and op.name != "xegpu.store_nd":
        wide = [row for row in rows if width % row.width == 0]
        # The peephole pass cuts a packed transposed load into legal ones.
        if lane and lane.data[-1] > 1:
            fitting = [row for row in wide if row.variant == "transpose"]
        elif cx.compiler.forms_arrays and (
            fitting := [r for r in wide if r.width == 16 and max(r.counts) > 1]
        ):
            count = width // 16
            if len(kind.shape) != 2 or kind.bits < 8:
                return "blocks are 16 wide, and only 2-D tiles of whole bytes become arrays"
            if cx.needs and (fault := _array_fault(cx, op, form)):
                return f"blocks are 16 wide, and {fault}"
            if cx.needs:
                _check_sinking(cx, op, form)
    if not fitting:
        return f"such blocks are {_either([row.width for row in rows])} wide"
    fitting = [row for row in fitting if count in row.counts] or fitting
    if not any(height in row.heights for row in fitting):
        return f"such blocks are {_either([h for row in fitting for h in row.heights])} high"
    fitting = [row for row in fitting if height in row.heights]
    if not any(count in row.counts for row in fitting):
        counts = _either([n for row in fitting for n in row.counts])
        return f"that makes an array of {count} blocks, and the hardware takes {counts}"
    if all((row.bits, row.variant) == (4, "transform") for row in fitting):
        return "the hardware has this 4-bit transformed load, but XeVM does not lower it"
    return None


def _array_fault(cx: Context, op: Op, form: LayoutForm) -> str | None:
    """Why the users of a wide load keep it from becoming an array."""
    for user, index in cx.kernel.uses(op.results[0]) if op.results else []:
        if not cx.blocked:
            is_slice = user.name == "vector.extract_strided_slice"
            narrow = is_slice and in_one_block(user.attrs["offsets"][-1], user.attrs["sizes"][-1])
        else:
            converts = user.name == "xegpu.convert_layout"
            need = cx.of(user.results[0]) if converts else cx.needs[user].get(index, LayoutForm())
            lanes = not (need.lane and form.lane) or need.lane.axes == form.lane.axes
            narrow = lanes and (need.inst is None or need.inst[-1] == 16)
        if not narrow:
            return f"the user at line {user.line} does not take the array apart into them"
    return None


def _check_sinking(cx: Context, op: Op, form: LayoutForm) -> None:
    """Main runs an elementwise op on the larger tile if all its operands can arrive that way."""

    def origin(value: Value) -> Op | None:
        maker = value.op
        return maker.operands[0].op if maker and maker.name == "xegpu.convert_layout" else maker

    def arrives_wide(value: Value) -> bool:
        maker = origin(value)
        loaded = maker is not None and maker.name == op.name and cx.form(maker).inst == form.inst
        return loaded or not value.type.is_vector or is_splat(value)

    if not op.results or not cx.blocked:
        return
    users = [user for user, _ in cx.kernel.uses(op.results[0])]
    conversions = [user.results[0] for user in users if user.name == "xegpu.convert_layout"]
    for user in users + [user for value in conversions for user, _ in cx.kernel.uses(value)]:
        if is_elementwise(user.name) and all(map(arrives_wide, user.operands)):
            cx.error(
                op,
                f"the compiler runs {user.name} at line {user.line} on this load's whole tiles, "
                "so the load does not become an array of 16-wide blocks",
            )
            return


def in_one_block(column: int, width: int) -> bool:
    """Whether a slice of these columns lies in one block of an array."""
    return column + width <= 16 or (column % 16 == 0 and width <= 16)


def _check_descriptor(cx: Context, op: Op, descriptor: Value) -> None:
    own, typed = written(op, "layout"), descriptor.type.layout
    if own and typed and own != typed:
        cx.error(op, f"the layout of {op.name} differs from that of `{descriptor.name}`'s type")
    elif own and not typed and cx.compiler.layout_in_descriptor and cx.workgroup:
        cx.error(op, f"LLVM 22 needs the layout in the type of `{descriptor.name}` too")
