"""Small kernels for tests, an op a line. Every method takes and gives the names of values."""

from contextlib import contextmanager
from math import prod

from xeplan.planner import check, plan
from xeplan.planner.mlir.attributes import parse_layout


def layout(fields):
    return fields if fields.startswith("#") else f"#xegpu.layout<{fields}>"


def _attributes(pin, *more):
    written = [*([f"layout = {layout(pin)}"] if pin else []), *filter(None, more)]
    return f" <{{{', '.join(written)}}}>" if written else ""


def kind_of(shape, element):
    return "x".join([*map(str, shape), element])


class Sketch:
    """Kinds are written `8x16xf32`; a kind without a shape is a scalar."""

    def __init__(self, subgroups, chip="bmg"):
        self.subgroups, self.chip = subgroups, chip
        self.arguments, self.lines, self.kinds = {}, [], {}

    def shape(self, value):
        return tuple(map(int, self.kinds[value].replace("index", "i").split("x")[:-1]))

    def element(self, value):
        return self.kinds[value].split("x", len(self.shape(value)))[-1]

    def type(self, value):
        return f"vector<{self.kinds[value]}>" if self.shape(value) else self.kinds[value]

    def _fresh(self, kind, name=None):
        name = name or f"%v{len(self.kinds)}"
        self.kinds[name] = kind
        return name

    def op(self, kind, text, name=None):
        """`$` in the text stands for the result's type."""
        name = self._fresh(kind, name)
        self.lines.append(f"{name} = {text.replace('$', self.type(name))}")
        return name

    def argument(self, kind, name=None):
        name = name or f"%arg{len(self.arguments)}"
        self.arguments[name] = kind
        return name

    def index(self, number):
        return self.op("index", f"arith.constant {number} : index")

    def splat(self, kind, name=None):
        element = kind.rpartition("x")[2]
        one = "true" if element == "i1" else "1.0" if element.startswith(("f", "bf")) else "1"
        return self.op(kind, f"arith.constant {f'dense<{one}>' if 'x' in kind else one} : $", name)

    def map(self, op, *values, name=None):
        return self.op(self.kinds[values[0]], f"{op} {', '.join(values)} : $", name)

    def cast(self, op, value, kind, name=None):
        return self.op(kind, f"{op} {value} : {self.type(value)} to $", name)

    def transpose(self, value, order=(1, 0), name=None):
        kind = kind_of([self.shape(value)[d] for d in order], self.element(value))
        text = f"vector.transpose {value}, {list(order)} : {self.type(value)} to $"
        return self.op(kind, text, name)

    def reduce(self, value, dims, start=None, name=None):
        kept = [e for d, e in enumerate(self.shape(value)) if d not in dims]
        kind = kind_of(kept, self.element(value))
        operands = f"{value}, {start or self.splat(kind)} {list(dims)}"
        text = f"vector.multi_reduction <add>, {operands} : {self.type(value)} to $"
        return self.op(kind, text, name)

    def slice(self, value, offsets, sizes, name=None):
        where = f"offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}"
        text = f"vector.extract_strided_slice {value} {where} : {self.type(value)} to $"
        return self.op(kind_of(sizes, self.element(value)), text, name)

    def dpas(self, a, b, start=None, into="f32", name=None):
        operands = [a, b, *filter(None, [start])]
        text = f"xegpu.dpas {', '.join(operands)} : {', '.join(map(self.type, operands))} -> $"
        return self.op(kind_of((*self.shape(a)[:-1], self.shape(b)[-1]), into), text, name)

    def dpas_mx(self, a, b, start, scale_a, scale_b, name=None):
        types = ", ".join(map(self.type, (a, b, start, scale_a, scale_b)))
        scales = f"scale_a = {scale_a} scale_b = {scale_b}"
        text = f"xegpu.dpas_mx {a}, {b}, {start} {scales} : ({types}) -> $"
        return self.op(self.kinds[start], text, name)

    def convert(self, value, target, source=None, name=None):
        sides = f"input_layout = {layout(source)}, " if source else ""
        text = f"xegpu.convert_layout {value} <{{{sides}target_layout = {layout(target)}}}> : $"
        return self.op(self.kinds[value], text, name)

    def descriptor(self, kind, buffer=None, array_length=1):
        probe = self._fresh(kind)
        memref = f"memref<{kind_of([1024] * len(self.shape(probe)), self.element(probe))}>"
        array = f", #xegpu.block_tdesc_attr<array_length = {array_length}>" * (array_length > 1)
        made = f"xegpu.create_nd_tdesc {self.argument(memref, buffer)} : {memref} -> $"
        tile = f"!xegpu.tensor_desc<{kind}{array}>"
        self.lines.append(f"{probe} = {made.replace('$', tile)}")
        return probe, tile

    def _at(self, descriptor, kind, at):
        rank = kind.replace("index", "i").count("x")
        return f"{descriptor}[{at or ', '.join('0' * rank)}]"

    def load(self, kind, name=None, pin=None, buffer=None, at=None, through=None):
        source, tile = through or self.descriptor(kind, buffer)
        text = f"xegpu.load_nd {self._at(source, kind, at)}{_attributes(pin)} : {tile} -> $"
        return self.op(kind, text, name)

    def store(self, value, pin=None, buffer=None, at=None, through=None):
        target, tile = through or self.descriptor(self.kinds[value], buffer)
        where = self._at(target, self.kinds[value], at) + _attributes(pin)
        self.lines.append(f"xegpu.store_nd {value}, {where} : {self.type(value)}, {tile}")

    def prefetch(self, kind, pin=None, through=None):
        source, tile = through or self.descriptor(kind)
        where = self._at(source, kind, None) + _attributes(pin)
        self.lines.append(f"xegpu.prefetch_nd {where} : {tile}")

    def offsets(self, shape):
        """Row-major positions, and a mask that is all true."""
        flat = self.op(f"{prod(shape)}xindex", "vector.step : $")
        if len(shape) > 1:
            flat = self.cast("vector.shape_cast", flat, kind_of(shape, "index"))
        return flat, self.splat(kind_of(shape, "i1"))

    def _scattered(self, value, buffer, at):
        memref = f"memref<?x{self.element(value)}>"
        offsets, mask = at or self.offsets(self.shape(value))
        types = f"{memref}, {self.type(offsets)}, {self.type(mask)}"
        return f"{self.argument(memref, buffer)}[{offsets}], {mask}", types

    def gather(self, kind, name=None, pin=None, buffer=None, at=None, attribute=None):
        name = self._fresh(kind, name)
        where, types = self._scattered(name, buffer, at)
        return self.op(
            kind, f"xegpu.load {where}{_attributes(pin, attribute)} : {types} -> $", name
        )

    def scatter(self, value, pin=None, buffer=None, at=None):
        where, types = self._scattered(value, buffer, at)
        text = f"xegpu.store {value}, {where}{_attributes(pin)} : {self.type(value)}, {types}"
        self.lines.append(text)

    def slm(self, kind):
        memref, matrix = f"memref<{kind}, 3>", f"!xegpu.mem_desc<{kind}>"
        raw, name = self._fresh(kind), self._fresh(kind)
        self.lines.append(f"{raw} = memref.alloca() : {memref}")
        self.lines.append(f"{name} = xegpu.create_mem_desc {raw} : {memref} -> {matrix}")
        return name, matrix

    def load_slm(self, kind, through, name=None, pin=None, at=None):
        where = self._at(through[0], kind, at) + _attributes(pin)
        return self.op(kind, f"xegpu.load_matrix {where} : {through[1]} -> $", name)

    def store_slm(self, value, through, pin=None, at=None):
        where = self._at(through[0], self.kinds[value], at) + _attributes(pin)
        self.lines.append(f"xegpu.store_matrix {value}, {where} : {self.type(value)}, {through[1]}")

    @contextmanager
    def loop(self, trips, start=None, step=1):
        """`%i` counts. With `start`, `%carried` goes round: end with `give`, and read `%result`."""
        head = f"scf.for %i = {self.index(0)} to {self.index(trips * step)} step {self.index(step)}"
        if start:
            self.kinds["%carried"] = self.kinds["%result"] = self.kinds[start]
            head = f"%result = {head} iter_args(%carried = {start}) -> ({self.type(start)})"
        self.lines.append(head + " {")
        yield "%carried"
        self.lines.append("}")

    def give(self, value):
        self.lines.append(f"scf.yield {value} : {self.type(value)}")

    @contextmanager
    def branch(self, subgroups=None, by_id=0):
        """Taken by a range of subgroups, or by the first `by_id`, or by all if a flag is set."""
        if by_id:
            own = self.op("index", "gpu.subgroup_id : index")
            condition = self.op("i1", f"arith.cmpi ult, {own}, {self.index(by_id)} : index")
        else:
            condition = self.argument("i1")
        self.lines.append(f"scf.if {condition} {{")
        yield
        self.lines.append("}" + (f" {{sg_id_range = #xegpu.range<{subgroups}>}}" * bool(subgroups)))

    @property
    def text(self):
        arguments = ", ".join(f"{name}: {kind}" for name, kind in self.arguments.items())
        size = f"known_block_size = array<i32: {16 * self.subgroups}, 1, 1>"
        return "\n".join(
            [
                f'gpu.module @m [#xevm.target<chip = "{self.chip}">] {{',
                f"gpu.func @k({arguments}) kernel attributes {{{size}}} {{",
                *self.lines,
                "gpu.return\n}\n}\n",
            ]
        )

    def line_of(self, words):
        return next(n for n, line in enumerate(self.text.splitlines(), 1) if words in line)


def planned(source, **options):
    """The report and text of an optimal plan that `check` passes and `plan` leaves as it is."""
    result = plan(getattr(source, "text", source), **options)
    (report,) = result.report.kernels
    assert report.status == "optimal", result.summary
    again = {k: v for k, v in options.items() if k not in ("pins", "replan")}
    assert check(result.text, **again).report.exit_status == 0
    assert plan(result.text, **again).text == result.text
    return report, result.text


def as_written(source, **options):
    """Like `planned`, for a test of the rule of an op that a plan might replace."""
    return planned(source, rewrite=False, **options)


def refused(source, **options):
    """The line of each rule in the conflict, with the ops as they are written."""
    result = plan(getattr(source, "text", source), **{"rewrite": False} | options)
    (report,) = result.report.kernels
    assert (report.status, result.text) == ("unsatisfiable", None), result.summary
    return {cause.rule: cause.line for cause in report.conflict}


def field(report, value, name):
    """One field of the layout in which a value is computed, without its sliced dimensions."""
    found = next(entry.layout for entry in report.values if entry.name == value)
    return parse_layout(found, "report", None).effective(name)


def moves(report):
    """The conversions that move data."""
    return [(c.value, c.kind, c.executions) for c in report.conversions if c.kind != "regroup"]


def counts(report):
    return {kind: number for kind, number in report.messages if number}


def warnings(report):
    return [(d.line, d.message) for d in report.diagnostics if d.severity == "warning"]
