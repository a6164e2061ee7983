"""Sorts findings with `internal.worst_first`, which also orders them in messages, reports and Prefect's UI."""

from collections.abc import Sequence

from cratehouse.audit.model import Finding
from cratehouse.common.database import Connection

_ORDER = """
    SELECT place
    FROM (
        SELECT
            unnest($1::TEXT[]) AS kind, unnest($2::TEXT[]) AS advisory, unnest($3::TEXT[]) AS severity,
            unnest($4::DOUBLE[]) AS score, unnest($5::TEXT[]) AS scope, unnest($6::BOOLEAN[]) AS ignored,
            unnest($7::INTEGER[]) AS place
    )
    ORDER BY internal.worst_first(kind, advisory, severity, score, scope, ignored), place
"""


def places_of_the_worst(db: Connection, findings: Sequence[Finding]) -> list[int]:
    """The positions in `findings`, with that of the worst one first."""
    by_name = sorted(range(len(findings)), key=lambda at: _name(findings[at]))
    if len(findings) < 2:
        return by_name
    rows = (
        (each.kind, each.advisory, each.severity, each.score, each.scope, bool(each.ignored_by), place)
        for place, each in enumerate(findings[at] for at in by_name)
    )
    return [by_name[place] for (place,) in db.execute(_ORDER, [*map(list, zip(*rows, strict=True))]).fetchall()]


def worst_first(db: Connection, findings: Sequence[Finding]) -> list[Finding]:
    return [findings[at] for at in places_of_the_worst(db, findings)]


def _name(finding: Finding) -> tuple[str, ...]:
    return finding.crate, finding.version, finding.advisory or "", finding.project
