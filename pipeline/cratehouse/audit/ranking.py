"""Sorts findings with the macro `internal.worst_first`, which also orders them in messages, reports and Prefect."""

from collections.abc import Sequence

from cratehouse.audit.model import Finding
from cratehouse.common import shipped
from cratehouse.common.database import Connection

_RANKED_BY = ("kind", "advisory", "severity", "score", "scope", "ignored", "crate", "version", "project")


def places_of_the_worst(db: Connection, findings: Sequence[Finding]) -> Sequence[int]:
    """Returns the indexes of `findings`, from that of the worst finding to that of the mildest."""
    if len(findings) < 2:
        return range(len(findings))
    columns = {field: [getattr(finding, field) for finding in findings] for field in _RANKED_BY}
    return [place for (place,) in db.execute(shipped.query("audit/worst_first"), columns).fetchall()]


def worst_first(db: Connection, findings: Sequence[Finding]) -> list[Finding]:
    return [findings[at] for at in places_of_the_worst(db, findings)]
