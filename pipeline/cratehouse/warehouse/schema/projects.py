"""The tables that a team's own projects fill."""

import polars as pl

from cratehouse.common.columns import FLAG, RELEASE, TEXT, TEXTS, TIME, Columns
from cratehouse.warehouse.schema.table import Table

# The columns that tell one finding from another. `advisory` is NULL where the kind is not an advisory's.
FINDING: Columns = {"project": TEXT, **RELEASE, "kind": TEXT, "advisory": TEXT}

_FIX: Columns = {
    "kind": TEXT,
    "summary": TEXT,
    "commands": pl.List(TEXTS),
    "dependency": TEXT,
    "version": TEXT,
    "changes": pl.List(pl.Struct({"package": TEXT, "dependency": TEXT, "version": TEXT})),
    "blocker": TEXT,
    "blocker_version": TEXT,
    "certain": FLAG,
}

_OF_A_PROJECT = ("(project) -> projects (project)",)
_NOTES = {
    "project": "The project's name: its folder's path below what `--projects` named, or else that one's last part.",
    "crate": "The package's name, as in the lockfile.",
    "version": "The package's version, as in the lockfile.",
}
_SCOPE = "The strongest way in which the project reaches it: `normal`, `build`, `dev`, or `unused` if no build has it."
_FINDING_NOTES = _NOTES | {
    "kind": "The advisory's kind, or `unreadable_advisory`, `yanked`, `deleted`, `checksum_mismatch`, `suspect`, "
    "`unknown_release` or `stale_lockfile`.",
    "advisory": "The advisory's identifier. NULL for a kind that has no advisory.",
}

PROJECTS = Table(
    "projects",
    "One row per lockfile of your own, or library without one. Empty without `--projects`.",
    {"project": TEXT, "path": TEXT, "package_count": pl.Int32, "locked": FLAG, "error": TEXT, "location": TEXT},
    key=("project",),
    notes={
        "project": _NOTES["project"],
        "path": "The lockfile, or else the manifest. In a git repository it is spelled `URL#path`.",
        "package_count": "How many packages the lockfile holds, the project's own included. NULL if it was never read.",
        "locked": "False where there is no lockfile, so that the manifest was solved. NULL if it was never read.",
        "error": "Why the last build could not read the project, which then keeps its earlier rows. Otherwise NULL.",
        "location": "The value of `--projects` that leads to it.",
    },
)
PROJECT_PACKAGES = Table(
    "project_packages",
    "One row per package in a project's lockfile.",
    {"project": TEXT, **RELEASE, "source": TEXT, "depth": pl.Int32, "scope": TEXT}
    | {"newest_compatible": TEXT, "newest": TEXT},
    made_from=("projects", "versions"),
    references=_OF_A_PROJECT,
    notes=_NOTES
    | {
        "source": "The registry or git repository, as in the lockfile. NULL for a package at a path.",
        "depth": "The length of the shortest path from a member of the workspace, which has depth 0.",
        "scope": _SCOPE,
        "newest_compatible": "Like `newest`, within the range of versions that Cargo treats as compatible.",
        "newest": "The highest stable release that is not yanked, or the locked one if that is higher. "
        "NULL for a package that is no crate of the warehouse.",
    },
)
PROJECT_EDGES = Table(
    "project_edges",
    "One row per edge in a project's lockfile.",
    {"project": TEXT, **RELEASE, "dependency": TEXT, "dependency_version": TEXT},
    key=("project", "crate", "version", "dependency", "dependency_version"),
    made_from=("projects",),
    references=_OF_A_PROJECT,
    notes=_NOTES | {"dependency_version": "The locked version of the dependency."},
)
PROJECT_FINDINGS = Table(
    "project_findings",
    "One row per open finding of a project, the worst first within each.",
    {
        **FINDING,
        "severity": TEXT,
        "scope": TEXT,
        "ignored": FLAG,
        "first_seen_at": TIME,
        "fix": pl.Struct(_FIX),
        "score": pl.Float64,
        "path": TEXTS,
    },
    made_from=("project_packages", "advisories", "affected_versions", "versions", "removed_versions"),
    references=_OF_A_PROJECT,
    notes=_FINDING_NOTES
    | {
        "severity": "`none`, `low`, `medium`, `high` or `critical`. NULL if the advisory gives none.",
        "scope": _SCOPE,
        "ignored": "Whether the project's `.cargo/audit.toml` or `deny.toml` ignores it.",
        "first_seen_at": "When it last opened, in UTC.",
        "fix": "The fix, as in the JSON of `audit`, but without the `file` and `table` of a change. "
        "`fix.kind` is `update`, `manifest`, `wait`, `blocked`, `none` or `unknown`.",
        "score": "The CVSS score, from 0 to 10. NULL without a vector.",
        "path": "A shortest chain of that scope from one of the project's own packages, each as `name version`.",
    },
)
PROJECT_PLANS = Table(
    "project_plans",
    "One row per project whose lockfile `cratehouse fix` would change.",
    {"project": TEXT, "closes": pl.Int32, "remains": pl.Int32}
    | {"changes": pl.List(pl.Struct({"crate": TEXT, "from": TEXT, "to": TEXT})), "commands": pl.List(TEXTS)}
    | {"notes": TEXTS, "certain": FLAG},
    key=("project",),
    made_from=("project_findings", "versions", "dependencies", "features"),
    references=_OF_A_PROJECT,
    notes={
        "project": _NOTES["project"],
        "closes": "How many findings the plan closes. Ignored ones do not count.",
        "remains": "How many it leaves.",
        "changes": "Each package that moves, `from` a version `to` another. One is NULL if it comes or goes.",
        "commands": "The commands of Cargo that make the same changes, each as a list of arguments.",
        "notes": "What to know first, such as a downgrade or a newer Rust.",
        "certain": "False where Cargo may arrive at another lockfile.",
    },
)
PROJECT_EVENTS = Table(
    "project_events",
    "One row per finding that opened, closed or is no longer watched, oldest first. It accumulates across refreshes.",
    {"observed_at": TIME} | FINDING | {"event": TEXT},
    made_from=("project_findings",),
    notes=_FINDING_NOTES
    | {
        "observed_at": "When the build that saw it began, in UTC.",
        "event": "`opened`, `closed` if it was fixed, or `unwatched` if it can no longer be checked.",
    },
    is_history=True,
)

PROJECT_TABLES = (PROJECTS, PROJECT_PACKAGES, PROJECT_EDGES, PROJECT_FINDINGS, PROJECT_EVENTS, PROJECT_PLANS)
