"""Walks a graph that is given as the neighbours of each node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def distances(starts: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> dict[Node, int]:
    """Returns each node that can be reached from `starts` with the length of its shortest path, the nearest first."""
    found = dict.fromkeys(starts, 0)
    for node in (pending := list(found)):
        for neighbour in neighbours.get(node, ()):
            if neighbour not in found:
                found[neighbour] = found[node] + 1
                pending.append(neighbour)
    return found


def parents_of(children: Mapping[Node, Iterable[Node]]) -> dict[Node, list[Node]]:
    """Turns the graph around: returns for each node that is a child the nodes whose child it is."""
    parents = defaultdict(list)
    for parent, own in children.items():
        for child in own:
            parents[child].append(parent)
    return dict(parents)
