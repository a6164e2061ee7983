"""Sorts findings with the macro `internal.worst_first`, which also orders them in messages, reports and Prefect."""

from collections.abc import Sequence

from cratehouse.audit.model import Finding
from cratehouse.common import shipped
from cratehouse.common.database import Connection

_RANKED_BY = ("kind", "advisory", "severity", "score", "scope", "ignored")


def places_of_the_worst(db: Connection, findings: Sequence[Finding]) -> list[int]:
    """Returns the indexes of `findings`, from that of the worst finding to that of the mildest."""
    by_name = sorted(range(len(findings)), key=lambda at: _name(findings[at]))
    if len(findings) < 2:
        return by_name
    columns = {field: [getattr(findings[at], field) for at in by_name] for field in _RANKED_BY}
    return [by_name[place] for (place,) in db.execute(shipped.query("audit/worst_first"), columns).fetchall()]


def worst_first(db: Connection, findings: Sequence[Finding]) -> list[Finding]:
    return [findings[at] for at in places_of_the_worst(db, findings)]


def _name(finding: Finding) -> tuple[str, ...]:
    return finding.crate, finding.version, finding.advisory or "", finding.project
