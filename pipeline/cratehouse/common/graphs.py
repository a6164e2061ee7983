"""Walks a graph that is given as the neighbours of each node."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def distances(starts: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> dict[Node, int]:
    """The nodes that can be reached, the nearest first, each with the length of a shortest path to it."""
    found = dict.fromkeys(starts, 0)
    for node in (pending := list(found)):
        for other in neighbours.get(node, ()):
            if other not in found:
                found[other] = found[node] + 1
                pending.append(other)
    return found
