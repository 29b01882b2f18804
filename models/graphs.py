"""Reachability on plain lists, where making a networkx graph would take longer than the walk."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reached(successors: Mapping[Node, Iterable[Node]], starts: Iterable[Node]) -> set[Node]:
    """The starts, and all that follows from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        for node in successors.get(pending.pop(), ()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found
