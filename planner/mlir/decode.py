"""Statements to ops: names resolved, result types found, regions entered."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

from xeplan.models.errors import InputError
from xeplan.models.kernel import Block, Op, Value
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.forms import FORMS, FUNCTION, GENERIC, STRUCTURED, OpForm
from xeplan.planner.mlir.normalise import normalise
from xeplan.planner.mlir.points import NO_LAYOUT, is_on_points, point_fault
from xeplan.planner.mlir.statements import Statement, statements, without_location
from xeplan.planner.mlir.syntax import Syntax, syntax_of
from xeplan.planner.mlir.tokens import Token, integer, kinds, split
from xeplan.planner.mlir.unknown import (
    ATOMICS,
    OPAQUE,
    note_updates,
    unknown_fault,
    unknown_results,
)
from xeplan.planner.mlir.validate import fault_of, misplaced

_IN_FUNC = {"return": "func.return", "call": "func.call"}
# Their attributes stand before their operands or their value.
_ATTRIBUTES_FIRST = ("arith.constant", "scf.yield", "gpu.return", "func.return")
# Theirs stand after so many of the tokens before the types.
_ATTRIBUTES_WITHIN = {"vector.multi_reduction": -1, "scf.condition": 1}
_MAYBE_ALIAS = re.compile(r"[#!][\w$]*+(?!\.)", re.ASCII)
_COLON = re.compile(r":(?!\[)")
Arguments = list[tuple[Token, Type]]


class Decoder:
    """Decodes the functions of one section, and records the syntax of their ops."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.source = scope, scope.source
        # The values in scope, in the order of their definitions.
        self.names: dict[str, list[Value]] = {}
        self.unnamed = 0

    def function(self, statement: Statement) -> Op:
        self.names, self.unnamed = {}, 0
        op, syntax = self._start(statement, None)
        items, regions = statement.body, statement.regions()
        if _MAYBE_ALIAS.search(self.source.text, statement.start, statement.end):
            self.scope.check_aliases(statement.items)
        self._expect(op, items, *((GENERIC, "") if statement.generic else FUNCTION))
        if len(regions) != 1:
            raise self._error(statement.name, "expected a function with one body")
        self._dictionaries(op, syntax, [item for item in items if item is not regions[0]])
        declared: list[list[Token]] = []
        if statement.generic:
            syntax.attributes_at = items[kinds(items).index(":") - 1].end
            signature = self.scope.resolve(self.scope.entries(statement).get("function_type", []))
        else:
            syntax.attributes_at = items[-2].end
            signature = items[kinds(items).index("(") :]
            lists = [
                group
                for word, group in itertools.pairwise(items)
                if (word.kind == "@" or word.text in ("workgroup", "private")) and group.kind == "("
            ]
            declared = [part for group in lists for part in split(group.items)]
        op.regions = [body := self._block(regions[0], op, self._arguments(declared, items[0]))]
        for argument in body.arguments:
            argument.op = None
        returned = [
            x for last in body.ops[-1:] if last.name.endswith(".return") for x in last.operands
        ]
        if any(value.type.is_point for value in (*body.arguments, *returned)):
            raise self._error(statement.name, NO_LAYOUT)
        if op.name == "gpu.func" and (extra := len(body.arguments) - len(_listed(signature))) > 0:
            op.attrs["attributions"] = extra
        self._note_descriptors(syntax, declared or _listed(signature), body.arguments)
        if kinds(signature[1:2]) == ">" and body.ops and body.ops[-1].name.endswith(".return"):
            self._note_descriptors(syntax, _listed(signature[2:]), body.ops[-1].operands)
        return op

    def _start(self, statement: Statement, parent: Op | None) -> tuple[Op, Syntax]:
        name = statement.op
        op = Op(_IN_FUNC.get(name, name), *self.source.place(statement.start), parent)
        op.syntax = syntax = Syntax(statement, self.scope, op)
        return op, syntax

    def _block(self, region: Token, owner: Op, arguments: Arguments) -> Block:
        body, entry, declared = statements(self.source, region.items), region.start + 1, []
        if body and body[0].name.kind == "^":
            label = body.pop(0)
            if arguments or kinds(label.items) not in (":", "(:"):
                raise self._error(label.name, "cannot read this block label")
            declared, entry = split(label.items[0].items), label.end
            arguments = self._arguments(declared, label.name)
        block, outer = Block(), len(self.names)
        syntax_of(owner).entries.append(entry)
        for index, (token, kind) in enumerate(arguments):
            block.arguments.append(Value(token.text, kind, owner, index, block))
            self._define(token, block.arguments[-1:])
        self._note_descriptors(syntax_of(owner), declared, block.arguments)
        parent = None if owner.name.endswith(".func") else owner
        block.ops = [self.op(statement, parent) for statement in body]
        if stray := misplaced(block, owner):
            raise self._fault(stray, f"`{stray.name}` cannot stand here, in `{owner.name}`")
        while len(self.names) > outer:
            self.names.popitem()
        return block

    def _arguments(self, parts: list[list[Token]], around: Token) -> Arguments:
        for part in parts:
            if not re.fullmatch(r"%:[w!]<?\{?", kinds(without_location(part))):
                raise self._error((part or [around])[0], "expected `%name: type`")
        return [(part[0], self.scope.type(_leading_type(part[2:]))) for part in parts]

    def _note_descriptors(
        self, syntax: Syntax, parts: list[list[Token]], values: list[Value]
    ) -> None:
        for part, value in zip(parts, values, strict=False):
            if part and value.type.kind == "tensor_desc":
                written = part[2:] if part[0].kind == "%" else part
                self._agree(written[0], value, self.scope.type(_leading_type(written)))
                syntax.descriptors.append((_leading_type(written), value))

    def op(self, statement: Statement, parent: Op | None) -> Op:
        if statement.name.kind == "^":
            raise self._error(
                statement.name, "a kernel must use scf loops and branches, not blocks"
            )
        op, syntax = self._start(statement, parent)
        items, form = statement.body, FORMS.get(op.name)
        groups = self._result_groups(statement)
        if form is None and op.name not in STRUCTURED:
            types = self._unknown(op, syntax, items, sum(size for _, size in groups))
        elif statement.generic:
            types = self._generic(op, syntax, items)
        elif op.name == "vector.mask":
            types = self._masked(op, syntax, items)
        elif form is None:
            types = self._structured(op, syntax, items)
        else:
            types = self._custom(op, syntax, items, form)
        self._bind(op, groups, types)
        if self.scope.has_points and is_on_points(op):
            fault = point_fault(op, syntax, self.scope)
        else:
            fault = normalise(op, syntax, self.scope) or fault_of(op)
        if fault:
            raise self._fault(op, f"`{op.name}`: {fault}")
        if values := [v for v in (*op.operands, *op.results) if v.type.kind == "tensor_desc"]:
            parts = [part for part in syntax.types if self.scope.type(part).kind == "tensor_desc"]
            # A custom `scf.for` writes only its results' types, which come last.
            syntax.descriptors += zip(reversed(parts), reversed(values), strict=False)
        return op

    def _expect(self, op: Op, items: list[Token], pattern: str, words: str | None) -> None:
        """`items` must have these kinds, and no keyword but `words`."""
        shape = kinds(items)
        for at, item in enumerate(items if words is not None and "w" in shape else ()):
            is_type = at and shape[at - 1] in ":>"
            if item.kind == "w" and not is_type and item.text not in (words or "").split():
                raise self._error(item, f"unexpected `{item.text}` in `{op.name}`")
        if not re.fullmatch(pattern, shape):
            # If a part of it reads, then what follows is the stray text.
            read = re.match(pattern, shape)
            if read and read.end():
                stray = items[read.end()]
                raise self._error(stray, f"unexpected `{stray.text}` in `{op.name}`")
            raise self._error(syntax_of(op).statement.name, f"cannot read this `{op.name}`")

    def _custom(self, op: Op, syntax: Syntax, items: list[Token], form: OpForm) -> list[Type]:
        name, found = syntax.statement.name, _COLON.search(kinds(items))
        colon = found.start() if found else len(items)
        syntax.head = head = items[:colon]
        self._expect(op, head, form.head, form.words)
        for item in head:
            if item.kind == "%":
                self._use(op, syntax, [item])
            elif item.kind in "[(":
                self._use(op, syntax, [token for token in item.items if token.kind == "%"])
        self._dictionaries(op, syntax, head)
        before = head[: _ATTRIBUTES_WITHIN.get(op.name)]
        syntax.attributes_at = (
            before[-1] if before and op.name not in _ATTRIBUTES_FIRST else name
        ).end
        types = self._types(syntax, items[colon + 1 :], items[colon]) if found else []
        if len(types) not in (counts := form.type_counts(len(op.operands))):
            message = f"`{op.name}` needs {counts[-1]} type(s) after `:`, and has {len(types)}"
            raise self._error(name, message)
        for at, kind in form.operand_types(types, len(op.operands)).items():
            if at >= len(op.operands):
                raise self._error(name, f"`{op.name}` has too few operands")
            self._agree(syntax.operands[at], op.operands[at], kind)
        if form.results == "mask" and types[0].is_point:
            return [Type("scalar", "vector<i1>")]
        if op.name == "vector.to_elements":
            return [Type("scalar", types[0].element)] * types[0].size
        if op.name == "vector.shuffle":
            rows = len(split(head[3].items))
            return [replace(types[0], shape=(rows, *types[0].shape[1:]), written="")]
        return form.result_types(types)

    def _generic(self, op: Op, syntax: Syntax, items: list[Token]) -> list[Type]:
        self._expect(op, items, GENERIC, "")
        colon = kinds(items).index(":")
        if any(kinds(part) != "%" for part in split(items[0].items)):
            raise self._error(items[0], "expected a list of values")
        self._use(op, syntax, items[0].items[::2])
        self._dictionaries(op, syntax, items[:colon])
        syntax.attributes_at = items[colon - 1].end
        self._operand_types(op, syntax, items[colon + 1])
        results = self._types(syntax, items[colon + 3 :], items[colon])
        op.regions = [self._block(region, op, []) for region in syntax.statement.regions()]
        return results

    def _structured(self, op: Op, syntax: Syntax, items: list[Token]) -> list[Type]:
        self._expect(op, items, *STRUCTURED[op.name])
        shape = kinds(items)
        body = shape.index("{")
        regions = [items[body]] + ([items[body + 2]] if shape[body:].startswith("{w{") else [])
        self._dictionaries(op, syntax, [item for item in items[body:] if item not in regions])
        syntax.attributes_at = items[-1].end
        head = items[: body - 2] if shape[body - 2 : body - 1] == ":" else items[:body]
        arrow = shape.index(">") if ">" in shape else len(head)
        lists = [item for item in head[:arrow] if item.kind == "("]
        operand_types = lists.pop() if op.name == "scf.while" else None
        pairs = split(lists[0].items) if lists else []
        if any(kinds(pair) != "%=%" for pair in pairs):
            raise self._error(lists[0], "expected `%argument = %initial`")
        loose = [item for item in head if item.kind == "%"]
        induction = loose[:1] if op.name == "scf.for" else []
        self._use(op, syntax, loose[len(induction) :] + [pair[2] for pair in pairs])
        if operand_types:
            self._operand_types(op, syntax, operand_types)
        results = self._types(syntax, head[arrow + 1 :], head[arrow]) if ">" in shape else []
        initial = op.operands[len(op.operands) - len(pairs) :]
        arguments = [(token, op.operands[0].type) for token in induction]
        arguments += [(pair[0], value.type) for pair, value in zip(pairs, initial, strict=True)]
        op.regions = [self._block(regions[0], op, arguments)]
        op.regions += [self._block(region, op, []) for region in regions[1:]]
        return results

    def _masked(self, op: Op, syntax: Syntax, items: list[Token]) -> list[Type]:
        self._expect(op, items, *STRUCTURED[op.name])
        body, colon = kinds(items).index("{"), kinds(items).index(":")
        self._use(op, syntax, items[:body:2])
        self._dictionaries(op, syntax, items[body + 1 : colon])
        syntax.attributes_at = items[colon - 1].end
        mask, *results = self._types(syntax, items[colon + 1 :], items[colon])
        self._agree(items[0], op.operands[0], mask)
        op.regions = [self._block(items[body], op, [])]
        return results

    def _unknown(self, op: Op, syntax: Syntax, items: list[Token], count: int) -> list[Type]:
        leaves = [leaf for item in items for leaf in item.leaves()]
        nested = bool(syntax.statement.regions())
        used = [leaf for leaf in leaves if leaf.kind == "%"]
        self._use(op, syntax, [t for t in used if not nested or _split_use(t)[0] in self.names])
        if fault := unknown_fault(op, syntax.statement, leaves, self.scope):
            raise self._fault(op, fault)
        if symbol := next((leaf.text for leaf in leaves if leaf.kind == "@"), None):
            op.attrs["name"] = symbol
        if nested and op.name not in ATOMICS:
            note_updates(op, leaves)
        return unknown_results(syntax.statement, count, self.scope)

    def _types(self, syntax: Syntax, items: list[Token], around: Token) -> list[Type]:
        parts = self.scope.type_list(items, around)
        syntax.types += parts
        return [self.scope.type(part) for part in parts]

    def _operand_types(self, op: Op, syntax: Syntax, group: Token) -> None:
        types = self._types(syntax, [group], group)
        if len(types) != len(op.operands):
            raise self._error(group, "expected one type for each operand")
        for token, value, kind in zip(syntax.operands, op.operands, types, strict=True):
            self._agree(token, value, kind)

    def _agree(self, use: Token, value: Value, written: Type) -> None:
        have = value.type
        if have is written or have == written:
            return
        if have is OPAQUE and written.kind not in ("vector", "tensor_desc"):
            return
        detail = " with other parameters" if str(have) == str(written) else ""
        message = f"`{value.name}` has the type `{have}`, but is used as `{written}`{detail}"
        raise self._error(use, message)

    def _dictionaries(self, op: Op, syntax: Syntax, items: list[Token]) -> None:
        for at, item in enumerate(items):
            if item.kind == "{":
                syntax.dictionary = item
                op.attrs |= self.scope.dictionary(item)
            elif item.kind == "<" and kinds(item.items) == "{":
                syntax.properties = item
                op.attrs |= self.scope.dictionary(item.items[0])
            elif item.kind == "<" and at and items[at - 1].kind in "%[(":
                # After operands it can be nothing else, and skipping it would drop its pins.
                raise self._error(item, f"expected properties, `<{{...}}>`, in `{op.name}`")

    def _use(self, op: Op, syntax: Syntax, tokens: list[Token]) -> None:
        for token in tokens:
            name, index = _split_use(token)
            values = self.names.get(name, ())
            if index >= len(values):
                raise self._error(token, f"use of undefined value `{token.text}`")
            op.operands.append(values[index])
            syntax.operands.append(token)

    def _result_groups(self, statement: Statement) -> list[tuple[Token, int]]:
        if len(statement.results) <= 1:
            return [(token, 1) for token in statement.results]
        groups = [(p[0], integer(p[2]) or 0 if p[2:] else 1) for p in split(statement.results)]
        if not all(size > 0 for _, size in groups):
            raise self._error(statement.results[0], "expected at least one result")
        return groups

    def _bind(self, op: Op, groups: list[tuple[Token, int]], types: list[Type]) -> None:
        if not groups:  # results that nothing uses need no name
            for index, kind in enumerate(types):
                self.unnamed += 1
                op.results.append(Value(f"%unnamed{self.unnamed}", kind, op, index))
        elif (named := sum([size for _, size in groups])) != len(types):
            raise self._fault(op, f"`{op.name}` has {len(types)} result(s), not {named}")
        for token, size in groups:
            for number in range(size):
                name = f"{token.text}#{number}" if size > 1 else token.text
                op.results.append(Value(name, types[len(op.results)], op, len(op.results)))
            self._define(token, op.results[-size:])

    def _define(self, token: Token, values: list[Value]) -> None:
        if "#" in token.text:
            raise self._error(token, f"`{token.text}` can be used, but not defined")
        if token.text in self.names:
            raise self._error(token, f"redefinition of `{token.text}`")
        self.names[token.text] = values

    def _error(self, token: Token, message: str) -> InputError:
        return self.source.error(token.start, message)

    def _fault(self, op: Op, message: str) -> InputError:
        return self.source.error(syntax_of(op).statement.start, message)


def _split_use(token: Token) -> tuple[str, int]:
    name, _, number = token.text.partition("#")
    return (name.rstrip(), int(number[:18])) if number else (name, 0)


def _listed(items: list[Token]) -> list[list[Token]]:
    """The types at the start of `items`: several in brackets, or one."""
    return split(items[0].items if kinds(items[:1]) == "(" else _leading_type(items))


def _leading_type(items: list[Token]) -> list[Token]:
    return items[:2] if kinds(items[1:2]) == "<" else items[:1]
