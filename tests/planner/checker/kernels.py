"""Small model-written kernels for the checker's tests, built line by line."""

from tests.support.settings import setting_for
from xeplan.models.chips import CHIPS
from xeplan.planner.checker import check_kernel, is_complete
from xeplan.planner.mlir.reader import read_source


def layout(sg=None, data=None, inst=None, lanes=None, per=None, order=None):
    """Lanes default to 16 along the last dimension, one element each."""
    rank = len(sg or inst or lanes)
    fields = {
        "sg_layout": sg,
        "sg_data": data,
        "inst_data": inst,
        "lane_layout": lanes or [1] * (rank - 1) + [16],
        "lane_data": per or [1] * rank,
        "order": order,
    }
    return f"#xegpu.layout<{', '.join(f'{k} = {v}' for k, v in fields.items() if v)}>"


def sliced(parent, *dims):
    return f"#xegpu.slice<{parent}, dims = {list(dims)}>"


class Kernel:
    """Each method adds ops and returns the new value. Buffers appear as they are named."""

    def __init__(self, subgroups=1, chip="bmg", grid=None, **options):
        self.grid = grid
        level = "workgroup" if subgroups > 1 else "subgroup"
        self.setting = setting_for(chip=CHIPS[chip], level=level, subgroups=subgroups, **options)
        self.arguments, self.lines, self.types = {}, [], {}

    def add(self, line):
        self.lines.append(line)

    def op(self, text, tile):
        name = f"%v{len(self.lines)}"
        self.types[name] = f"vector<{tile}>"
        self.add(f"{name} = {text}")
        return name

    def tile(self, value):
        return self.types[value][len("vector<") : -1]

    def buffer(self, name, tile, rank):
        """Each has a type of its own, so that none is taken for another in a call in place."""
        name = name or f"%m{len(self.arguments)}"
        element = tile.lstrip("0123456789x")
        extents = f"{(4096 if rank == 1 else 256) + len(self.arguments)}x" + "256x" * (rank - 1)
        return name, self.arguments.setdefault(name, f"memref<{extents}{element}>")

    def descriptor(self, tile, buffer, at, count=1, source=None):
        rank = tile.count("x")
        source = source or " : ".join(self.buffer(buffer, tile, rank))
        array = f", #xegpu.block_tdesc_attr<array_length = {count}>" if count > 1 else ""
        value, kind = f"%d{len(self.lines)}", f"!xegpu.tensor_desc<{tile}{array}>"
        self.add(f"{value} = xegpu.create_nd_tdesc {source} -> {kind}")
        return f"{value}[{at or ', '.join('0' * rank)}]", kind

    def load(self, tile, how, buffer=None, at=None, count=1, result=None, source=None):
        place, kind = self.descriptor(tile, buffer, at, count, source)
        result = result or tile
        return self.op(
            f"xegpu.load_nd {place} <{{layout = {how}}}> : {kind} -> vector<{result}>", result
        )

    def store(self, value, how, buffer=None, at=None):
        place, kind = self.descriptor(self.tile(value), buffer, at)
        self.add(
            f"xegpu.store_nd {value}, {place} <{{layout = {how}}}> : {self.types[value]}, {kind}"
        )

    def prefetch(self, tile, how):
        place, kind = self.descriptor(tile, None, None)
        self.add(f"xegpu.prefetch_nd {place} <{{layout = {how}}}> : {kind}")

    def splat(self, tile):
        zero = {"f": "0.0", "b": "0.0"}.get(tile.lstrip("0123456789x")[0], "0")
        return self.op(f"arith.constant dense<{zero}> : vector<{tile}>", tile)

    def _addresses(self, tile, buffer, offsets=None, mask=None):
        shape = tile.rpartition("x")[0]
        offsets = offsets or self.splat(f"{shape}xindex")
        mask = mask or self.op(f"arith.constant dense<true> : vector<{shape}xi1>", f"{shape}xi1")
        name, memref = self.buffer(buffer, tile, 1)
        return f"{name}[{offsets}], {mask}", f"{memref}, {self.types[offsets]}, {self.types[mask]}"

    def gather(self, tile, how, buffer=None):
        place, kinds = self._addresses(tile, buffer)
        return self.op(f"xegpu.load {place} <{{layout = {how}}}> : {kinds} -> vector<{tile}>", tile)

    def scatter(self, value, how, buffer=None, offsets=None, mask=None):
        place, kinds = self._addresses(self.tile(value), buffer, offsets, mask)
        self.add(
            f"xegpu.store {value}, {place} <{{layout = {how}}}> : {self.types[value]}, {kinds}"
        )

    def convert(self, value, source, target):
        layouts = f"<{{input_layout = {source}, target_layout = {target}}}>"
        return self.op(
            f"xegpu.convert_layout {value} {layouts} : {self.types[value]}", self.tile(value)
        )

    def source(self, tile, how):
        """A value in any layout, whether or not a load could deliver it."""
        return self.convert(self.splat(tile), how, how)

    def sink(self, value, how):
        self.convert(value, how, how)

    def unary(self, name, value, tile, extra=""):
        return self.op(
            f"vector.{name} {value}{extra} : {self.types[value]} to vector<{tile}>", tile
        )

    def plus(self, one, other):
        return self.op(f"arith.addf {one}, {other} : {self.types[one]}", self.tile(one))

    def reduce(self, value, dims, tile):
        text = f"vector.multi_reduction <add>, {value}, {self.splat(tile)} {dims}"
        return self.op(f"{text} : {self.types[value]} to vector<{tile}>", tile)

    def dpas(self, a, b, tile, layouts):
        acc, names = self.splat(tile), ("a", "b", "cd")
        attrs = ", ".join(f"layout_{n} = {how}" for n, how in zip(names, layouts, strict=True))
        kinds = ", ".join(self.types[v] for v in (a, b, acc))
        return self.op(
            f'"xegpu.dpas"({a}, {b}, {acc}) <{{{attrs}}}> : ({kinds}) -> vector<{tile}>', tile
        )

    def text(self):
        arguments = ", ".join(f"{name}: {kind}" for name, kind in self.arguments.items())
        sizes = [f"known_block_size = array<i32: {16 * self.setting.subgroups}, 1, 1>"]
        if self.grid:
            sizes.append(f"known_grid_size = array<i32: {self.grid}, 1, 1>")
        return "\n".join(
            [
                f'gpu.module @m [#xevm.target<chip = "{self.setting.chip.name}">] {{',
                f"gpu.func @k({arguments}) kernel attributes {{{', '.join(sizes)}}} {{",
                "%c0 = arith.constant 0 : index",
                "%c1 = arith.constant 1 : index",
                "%c8 = arith.constant 8 : index",
                "%yes = arith.constant true",
                *self.lines,
                "gpu.return } }",
            ]
        )

    def read(self):
        text = self.text()
        source = read_source(text)
        assert not source.failures, (source.failures[0][1], text)
        return source.kernels[0]

    def complete(self):
        return is_complete(self.read(), self.setting)

    def expect(self, outcome):
        """No finding for None, else just one, whose `severity: message` has these parts."""
        found = [f"{d.severity}: {d.message}" for d in check_kernel(self.read(), self.setting)]
        assert len(found) == bool(outcome), found
        assert all(part in found[0] for part in outcome.split("...")) if outcome else not found, (
            found
        )
