"""The rewriter makes a new kernel, and leaves the old one as it was."""

from tests.planner.analysis.programs import kernel_of, read
from xeplan.planner.transforms.rewriter import Rewriter

LINES = [
    "%c0 = arith.constant 0 : index",
    "%a = arith.addi %n, %c0 : index",
    "%r = scf.for %i = %c0 to %n step %n iter_args(%sum = %a) -> (index) {",
    "%a_twice = arith.muli %sum, %a : index",
    "scf.yield %a_twice : index",
    "}",
]


def start():
    kernel = read(kernel_of("%n: index", LINES))
    return kernel, Rewriter(kernel), {op.name: op for op in kernel.ops}


def outline(kernel):
    return [(op.name, *map(str, (*op.results, *op.operands))) for op in kernel.ops]


def test_without_a_change_the_kernel_is_the_same():
    kernel, rewriter, ops = start()
    rewriter.before(ops["arith.addi"])
    assert rewriter.finish() is kernel


def test_a_replacement_keeps_the_name_the_line_and_the_users():
    kernel, rewriter, ops = start()
    before, old = outline(kernel), ops["arith.addi"]
    twice = rewriter.before(old).value("arith.addi %n, %n : index", old.results[0], "twice")
    rewriter.replace(old, f"arith.subi {twice}, %n : index")
    rewriter.note(old, "a reason", "kind")
    new = rewriter.finish()
    added, replaced = new.ops[1:3]
    assert (added.line, added.inserted) == (old.line, True)
    assert (replaced.line, replaced.inserted, replaced.results[0].name) == (old.line, False, "%a")
    assert twice.name not in {value.name for value in kernel.values}
    assert [user.name for user, _ in new.uses(replaced.results[0])] == ["scf.for", "arith.muli"]
    assert [(change.kind, change.note.line) for change in new.changes] == [("kind", old.line)]
    assert (outline(kernel), new.as_read) == (before, kernel)


def test_the_users_of_an_erased_op_read_another_value():
    _, rewriter, ops = start()
    rewriter.erase(ops["arith.addi"], ops["arith.addi"].operands[0])
    assert ("arith.muli", "%a_twice", "%sum", "%n") in outline(rewriter.finish())


def test_added_ops_keep_their_order_and_see_the_values_of_their_block():
    _, rewriter, ops = start()
    loop, inner = ops["scf.for"], ops["arith.muli"]
    last = rewriter.after(inner).value("arith.subi %a_twice, %i : index", "last", "x")
    first = rewriter.at_start(loop.regions[0], loop).value("arith.addi %i, %i : index", "one", "x")
    second = rewriter.before(inner).value(f"arith.addi {first}, %sum : index", "second", "x")
    [new] = [op for op in rewriter.finish().ops if op.name == "scf.for"]
    made = [op.results[0].name for op in new.regions[0].ops[:-1]]
    assert made == [first.name, second.name, "%a_twice", last.name]
    assert all(op.parent is new for op in new.regions[0].ops)
    assert new.regions[0].ops[0].operands == new.regions[0].arguments[:1] * 2
