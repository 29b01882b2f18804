"""What becomes of a value that is wanted in several layouts."""

from collections import Counter
from dataclasses import replace

from xeplan.models.kernel import Kernel
from xeplan.planner.checker.replay.attributes import Attribute
from xeplan.planner.checker.replay.graph import CONVERT, FLOW, ReplayNode, ReplayTile, heard
from xeplan.planner.checker.replay.regions import backwards, owner_of
from xeplan.planner.checker.replay.sources import needs
from xeplan.planner.checker.replay.unread import unread_fault


def resolve(nodes: list[ReplayNode]) -> tuple[list[ReplayNode], bool]:
    """The nodes with conversions and copies added, and whether there was a conflict."""
    uses = Counter(tile for node in nodes for tile in node.operands)
    copyable: set[ReplayTile] = set()
    # What the compiler adds stands right after the definition, and so is the earliest user.
    after: dict[ReplayNode, list[ReplayNode]] = {}
    definitions: dict[ReplayTile, ReplayNode] = {}

    def add(new: ReplayNode, tile: ReplayTile) -> None:
        last = definitions[tile]
        new.beside = last.beside
        if last.name == FLOW:
            owner = owner_of(last.op)
            new.beside = owner.regions[0].ops[0] if tile.argument else owner
            if last.op.name == "scf.condition":  # a result stands after the second region too
                last = next(x for x in reversed(nodes) if owner in x.neighbour.ancestors())
        after.setdefault(last, []).append(new)

    conflicts = False
    for node in nodes:
        definitions.update(dict.fromkeys(node.results + node.receivers, node))
        if node.cheap and copyable.issuperset(node.operands):
            copyable.update(node.results)
        # Nothing mends what enters a loop or leaves a region.
        for index, need in needs(node) if node.name != FLOW else ():
            tile = node.operands[index]
            maker = tile.maker
            if tile.layout is None or need is tile.layout or need.equals(tile.layout):
                continue
            conflicts = True
            if node.name == CONVERT:
                node.wants = [tile.layout]
            elif maker and maker.name == CONVERT and uses[tile] == 1:
                maker.gives = tile.layout = need
                maker.user = node.op
            else:
                added = _mended(node, tile, need, tile in copyable)
                add(added, tile)
                node.operands[index] = added.results[0]
    # A result of a region that nothing uses is held in its layout by a conversion.
    for tile, node in definitions.items():
        if node.name == FLOW and tile.layout and not (tile.argument or uses[tile]):
            held = ReplayNode(CONVERT, node.op, [tile], [replace(tile)], [tile.layout], tile.layout)
            add(held, tile)
    return [x for node in nodes for x in (node, *reversed(after.get(node, ())))], conflicts


def _mended(user: ReplayNode, tile: ReplayTile, need: Attribute, copyable: bool) -> ReplayNode:
    result = replace(tile, layout=need)
    if copyable and tile.maker and len(tile.maker.results) == 1:
        return tile.maker.on([*tile.maker.operands], [result])
    op = tile.maker.op if tile.maker else user.op
    return ReplayNode(CONVERT, op, [tile], [result], [tile.layout], need, user=user.op)


def recover(kernel: Kernel, nodes: list[ReplayNode], added: set[ReplayNode]) -> None:
    """The next pass forgets all layouts but the anchors', and takes each from the newest use.

    That changes what a region hands on in another layout, and the operands of a copy.
    """
    ages = {node: (node in added, place) for place, node in enumerate(nodes)}
    newest: dict[ReplayTile, tuple[ReplayNode, Attribute]] = {}

    def use(tile: ReplayTile, node: ReplayNode, layout: Attribute | None) -> None:
        if layout and (tile not in newest or ages[node] > ages[newest[tile][0]]):
            newest[tile] = node, layout

    def wanted(tiles: list[ReplayTile]) -> Attribute | None:
        return next((newest[tile][1] for tile in tiles if tile in newest), None)

    # It goes backwards, but knows the uses by anchors from the start.
    for node in nodes:
        for index, need in needs(node) if node.wants else ():
            use(node.operands[index], node, need)
    turns = {op: turn for turn, op in enumerate((*backwards(kernel.body), kernel.function))}
    for node in sorted(nodes, key=lambda node: (turns[node.neighbour], -ages[node][1])):
        if node.name == FLOW:
            # What a loop starts from takes the layout of its argument alone.
            heeded = [tile for tile in heard(node) if tile.argument or not node.op.regions]
            use(node.operands[0], node, wanted(heeded))
            for tile in node.receivers:
                tile.layout = wanted([tile]) or tile.layout
        elif node.wants is None:
            for tile in node.results:
                tile.layout = wanted(node.results[:1]) or tile.layout
            for index, need in needs(node):
                use(node.operands[index], node, need)
    for node in (node for node in nodes if node.name == FLOW):
        source = node.operands[0]
        if node.op.name == "scf.condition":  # the second region takes what the first hands on
            node.receivers[0].layout = source.layout
        elif node.op.regions and source not in newest and not (source.maker and source.maker.gives):
            raise unread_fault(node, node.receivers[0])
