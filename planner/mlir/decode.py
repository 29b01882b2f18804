"""Statements to ops: names resolved, result types found, regions entered."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from dataclasses import replace

from xeplan.models.errors import InputError
from xeplan.models.kernel import Block, Op, Value
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import Scope, integer
from xeplan.planner.mlir.forms import Form, form_of
from xeplan.planner.mlir.normalise import normalise
from xeplan.planner.mlir.statements import Statement, statements
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, kinds, split
from xeplan.planner.mlir.validate import fault_of

_STRUCTURED = {
    "scf.for": r"w?%=%w%w%(w\(>(\(|[w!]<?))?(:w)?\{\{?",
    "scf.if": r"%(>(\(|[w!]<?))?\{(w\{)?\{?",
    "scf.while": r"\(?:\(>(\(|[w!]<?)\{w\{(w\{)?",
}
_INDEX, _OPAQUE = Type("scalar", "index"), Type("scalar", "opaque")
_TILES = ("vector", "!xegpu.tensor_desc")
Arguments = list[tuple[Token, Type]]


class Decoder:
    """Decodes the functions of one section, and records the syntax of their ops."""

    def __init__(self, scope: Scope, syntax: dict[Op, Syntax]) -> None:
        self.scope, self.source, self.syntax = scope, scope.source, syntax
        self.names: ChainMap[str, list[Value]] = ChainMap()

    def function(self, statement: Statement) -> Op:
        self.names = ChainMap()
        op, syntax = self._start(statement, None)
        regions, items = statement.regions(), _without_location(statement.items)
        lists = [item for item in items if item.kind == "("]
        if len(regions) != 1 or not lists:
            raise self._error(statement.name, "expected a function with arguments and one body")
        self._dictionaries(op, syntax, [item for item in items if item not in regions])
        declared: list[list[Token]] = []
        if not statement.generic:
            syntax.attributes_at = items[items.index(regions[0]) - 1].end
            attributed = [
                group
                for word, group in itertools.pairwise(items)
                if word.text in ("workgroup", "private") and group.kind == "("
            ]
            declared = [part for group in (lists[0], *attributed) for part in split(group.items)]
        op.regions = [self._block(regions[0], op, self._arguments(declared, lists[0]))]
        for argument in op.regions[0].arguments:
            argument.op = None
        self._note_descriptors(syntax, declared, op.regions[0].arguments)
        if statement.generic and syntax.properties:
            signature = self.scope.parameters(syntax.properties.items[0]).get("function_type", [])
            listed = split(signature[0].items) if signature else []
            self._note_descriptors(syntax, listed, op.regions[0].arguments)
        return op

    def _start(self, statement: Statement, parent: Op | None) -> tuple[Op, Syntax]:
        name = "func.return" if statement.op == "return" else statement.op
        op = Op(name, *self.source.place(statement.start), parent)
        self.syntax[op] = Syntax(statement)
        return op, self.syntax[op]

    def _block(self, region: Token, owner: Op, arguments: Arguments) -> Block:
        body, entry, declared = statements(self.source, region.items), region.start + 1, []
        if body and body[0].name.kind == "^":
            label = body.pop(0)
            declared, entry = split(label.items[0].items), label.end
            arguments = arguments or self._arguments(declared, label.name)
        block = Block()
        self.syntax[owner].entries.append(entry)
        self.names = self.names.new_child()
        for index, (token, kind) in enumerate(arguments):
            block.arguments.append(Value(token.text, kind, owner, index, block))
            self._define(token, block.arguments[-1:])
        self._note_descriptors(self.syntax[owner], declared, block.arguments)
        parent = None if owner.name.endswith(".func") else owner
        block.ops = [self._op(statement, parent) for statement in body]
        self.names = self.names.parents
        return block

    def _arguments(self, parts: list[list[Token]], around: Token) -> Arguments:
        for part in parts:
            if not re.match(r"%:[w!]", kinds(part)):
                raise self._error((part or [around])[0], "expected `%name: type`")
        return [(part[0], self.scope.type(_leading_type(part[2:]))) for part in parts]

    def _note_descriptors(
        self, syntax: Syntax, parts: list[list[Token]], values: list[Value]
    ) -> None:
        for part, value in zip(parts, values, strict=False):
            if part and value.type.kind == "tensor_desc":
                written = part[2:] if part[0].kind == "%" else part
                syntax.descriptors.append((_leading_type(written), value))

    def _op(self, statement: Statement, parent: Op | None) -> Op:
        if statement.name.kind == "^":
            raise self._error(
                statement.name, "a kernel must use scf loops and branches, not blocks"
            )
        op, syntax = self._start(statement, parent)
        items, form = _without_location(statement.items), form_of(op.name)
        count = sum(size for _, size in self._result_groups(statement))
        if form is None and op.name not in _STRUCTURED:
            types = self._unknown(op, syntax, items, count)
        elif statement.generic:
            types = self._generic(op, syntax, items)
        elif form is None:
            types = self._structured(op, syntax, items)
        else:
            types = self._custom(op, syntax, items, form)
        self._bind(op, statement, types)
        if fault := normalise(op, syntax, self.scope) or self._type_fault(op) or fault_of(op):
            raise InputError(f"`{op.name}`: {fault}", self.source.file, op.line, op.column)
        return op

    def _custom(self, op: Op, syntax: Syntax, items: list[Token], form: Form) -> list[Type]:
        colon = next(
            (
                at
                for at, item in enumerate(items)
                if item.kind == ":" and kinds(items[at + 1 : at + 2]) != "["
            ),
            len(items),
        )
        syntax.head = head = items[:colon]
        if not form.matches(kinds(head)):
            raise self._error(syntax.statement.name, f"cannot read the operands of `{op.name}`")
        groups = (item.items if item.kind in "[(" else [item] for item in head)
        self._use(op, syntax, [token for group in groups for token in group if token.kind == "%"])
        self._dictionaries(op, syntax, head)
        before = head[:-1] if op.name == "vector.multi_reduction" else head
        last = before[-1] if before and op.name != "arith.constant" else syntax.statement.name
        syntax.attributes_at = last.end
        types = self._types(syntax, items[colon + 1 :], items[min(colon, len(items) - 1) :])
        if form.results in ("none", "index"):
            return [_INDEX] * (form.results == "index")
        if not types and op.name == "arith.constant" and head[-1].text in ("true", "false"):
            return [Type("scalar", "i1")]
        if not types:
            raise self._error(syntax.statement.name, f"`{op.name}` needs `:` and its types")
        if form.results == "mask":
            return [replace(types[0], element="i1")]
        if op.name.endswith("_extended"):
            return [types[0], replace(types[0], element=types[-1].element)]
        two = op.name in ("vector.deinterleave", "math.sincos")
        return [types[0 if form.results == "first" else -1]] * (1 + two)

    def _generic(self, op: Op, syntax: Syntax, items: list[Token]) -> list[Type]:
        if not re.fullmatch(r"\(<?\(?\{?:\(>(\(|[w!]<?)", kinds(items)):
            raise self._error(syntax.statement.name, f"cannot read the generic form of `{op.name}`")
        colon = kinds(items).index(":")
        self._use(op, syntax, [token for token in items[0].items if token.kind != ","])
        self._dictionaries(op, syntax, items[:colon])
        syntax.attributes_at = items[colon - 1].end
        operands = self._types(syntax, items[colon + 1].items, [])
        if len(operands) != len(op.operands):
            raise self._error(items[colon + 1], "expected one type for each operand")
        results = self._types(syntax, items[colon + 3 :], [])
        op.regions = [self._block(region, op, []) for region in syntax.statement.regions()]
        return results

    def _structured(self, op: Op, syntax: Syntax, items: list[Token]) -> list[Type]:
        shape = kinds(items)
        if not re.fullmatch(_STRUCTURED[op.name], shape):
            raise self._error(syntax.statement.name, f"cannot read this `{op.name}`")
        body = shape.index("{")
        regions = [items[body]] + ([items[body + 2]] if shape[body:].startswith("{w{") else [])
        self._dictionaries(op, syntax, [item for item in items[body:] if item not in regions])
        head = items[: body - 2] if shape[:body].endswith(":w") else items[:body]
        arrow = shape.index(">") if ">" in shape else len(head)
        lists = [item for item in head[:arrow] if item.kind == "("]
        if op.name == "scf.while":
            self._types(syntax, lists.pop().items, [])
        results = self._types(syntax, head[arrow + 1 :], [])
        pairs = split(lists[0].items) if lists else []
        if any(kinds(pair) != "%=%" for pair in pairs):
            raise self._error(lists[0], "expected `%argument = %initial`")
        loose = [item for item in head if item.kind == "%"]
        induction = loose[:1] if op.name == "scf.for" else []
        self._use(op, syntax, loose[len(induction) :] + [pair[2] for pair in pairs])
        initial = op.operands[len(op.operands) - len(pairs) :]
        arguments = [(token, op.operands[0].type) for token in induction]
        arguments += [(pair[0], value.type) for pair, value in zip(pairs, initial, strict=True)]
        op.regions = [self._block(regions[0], op, arguments)]
        op.regions += [self._block(region, op, []) for region in regions[1:]]
        return results

    def _unknown(self, op: Op, syntax: Syntax, items: list[Token], count: int) -> list[Type]:
        """An op without a rule is kept as it is, provided that it leaves vectors alone."""
        leaves = [leaf for item in items for leaf in item.leaves()]
        nested = bool(syntax.statement.regions())
        used = [leaf for leaf in leaves if leaf.kind == "%"]
        self._use(op, syntax, [t for t in used if not nested or t.text.split("#")[0] in self.names])
        names = (self.scope.resolve([t])[0].text if t.kind == "!" else t.text for t in leaves)
        if any(name in _TILES for name in names) or any(
            value.type.kind in ("vector", "tensor_desc") for value in op.operands
        ):
            message = f"unknown op `{op.name}` works on vectors, and xeplan has no rule for it"
            raise InputError(message, self.source.file, op.line, op.column)
        if symbol := next((leaf.text for leaf in leaves if leaf.kind == "@"), None):
            op.attrs["name"] = symbol
        if count and kinds(items[-2:]) in ("w<", "!<") and op.name != "memref.load":
            last = self.scope.type(items[-2:])
            if last.kind != "scalar" and op.name != "memref.dim":
                return [last] + [_OPAQUE] * (count - 1)
        return [_OPAQUE] * count

    def _types(self, syntax: Syntax, items: list[Token], colon: list[Token]) -> list[Type]:
        """The types of a list that `,`, `->`, `to`, `into` and `from` separate."""
        flat = [token for item in items for token in (item.items if item.kind == "(" else [item])]
        parts: list[list[Token]] = [[]]
        for token in flat:
            if token.kind in ",>" or token.text in ("to", "into", "from"):
                parts.append([])
            else:
                parts[-1].append(token)
        if not flat and kinds(colon[:1]) != ":":
            return []
        if not all(parts):
            raise self._error((flat or colon)[-1], "expected a type")
        syntax.types += parts
        return [self.scope.type(part) for part in parts]

    def _type_fault(self, op: Op) -> str | None:
        """Match the tile types that the op writes with its values."""
        syntax = self.syntax[op]
        written = [(part, self.scope.type(part)) for part in syntax.types]
        values = [*op.operands, *op.results]
        known = {value.type for value in values}
        for _, kind in written:
            if kind.kind in ("vector", "tensor_desc") and kind not in known:
                return f"no operand was defined with this type, `{kind}`"
        parts = [part for part, kind in written if kind.kind == "tensor_desc"]
        descriptors = [value for value in values if value.type.kind == "tensor_desc"]
        # A custom `scf.for` writes only its results' types, which come last.
        syntax.descriptors += zip(reversed(parts), reversed(descriptors), strict=False)
        return None

    def _dictionaries(self, op: Op, syntax: Syntax, items: list[Token]) -> None:
        for item in items:
            if item.kind == "{":
                syntax.dictionary = item
                op.attrs |= self.scope.dictionary(item)
            elif item.kind == "<" and kinds(item.items) == "{":
                syntax.properties = item
                op.attrs |= self.scope.dictionary(item.items[0])

    def _use(self, op: Op, syntax: Syntax, tokens: list[Token]) -> None:
        for token in tokens:
            name, _, number = token.text.partition("#")
            values, index = self.names.get(name, []), int(number[:9] or 0)
            if index >= len(values):
                raise self._error(token, f"use of undefined value `{token.text}`")
            op.operands.append(values[index])
            syntax.operands.append(token)

    def _result_groups(self, statement: Statement) -> list[tuple[Token, int]]:
        groups = [(p[0], integer(p[2]) or 0 if p[2:] else 1) for p in split(statement.results)]
        if not all(0 < size <= 4096 for _, size in groups):
            raise self._error(statement.results[0], "expected between 1 and 4096 results")
        return groups

    def _bind(self, op: Op, statement: Statement, types: list[Type]) -> None:
        groups = self._result_groups(statement)
        if sum(size for _, size in groups) != len(types):
            raise self._error(statement.name, f"`{op.name}` has {len(types)} result(s) to name")
        for token, size in groups:
            for number in range(size):
                name = f"{token.text}#{number}" if size > 1 else token.text
                op.results.append(Value(name, types[len(op.results)], op, len(op.results)))
            self._define(token, op.results[-size:])

    def _define(self, token: Token, values: list[Value]) -> None:
        if token.text in self.names:
            raise self._error(token, f"redefinition of `{token.text}`")
        self.names[token.text] = values

    def _error(self, token: Token, message: str) -> InputError:
        return self.source.error(token.start, message)


def _without_location(items: list[Token]) -> list[Token]:
    return items[:-2] if kinds(items[-2:]) == "w(" and items[-2].text == "loc" else items


def _leading_type(items: list[Token]) -> list[Token]:
    return items[:2] if kinds(items[1:2]) == "<" else items[:1]
