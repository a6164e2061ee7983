"""Applies `--ignore`, and a project's settings for cargo-audit and cargo-deny, to its findings."""

from collections.abc import Sequence
from datetime import date, timedelta

from cratehouse.audit.findings import Row
from cratehouse.audit.locked import Use
from cratehouse.audit.model import Finding
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.advisory import cves_among
from cratehouse.parsing.audit_settings import Ignore
from cratehouse.resolution import Package, Resolver


class Settings:
    """Decides which findings of one project are ignored, and which warnings fail the audit."""

    def __init__(self, resolver: Resolver, project: Project, ignores: Sequence[Ignore], today: date) -> None:
        """Combines the command's `ignores` with the project's settings files. `today` is the date in UTC."""
        self._resolver, self._project, self._today = resolver, project, today
        self._ignores = [*ignores, *(ignore for file in project.settings for ignore in file.ignores)]
        # The ignores that name a finding, and a sentence for each one that names a finding but does not hide it.
        self.used: set[Ignore] = set()
        self.notes: list[str] = []

    def apply(self, finding: Finding, use: Use, row: Row) -> None:
        """Marks a finding as ignored or denied. `row` is its row of `findings.sql`."""
        parents = use.lockfile.parents.get(use.package, []) if self._project.settings else []
        if self._ignores and (ignore := self._ignoring(use.package, parents, row)):
            finding.ignored_by, finding.ignore_reason = ignore.origin, ignore.reason
        for file in reversed(self._project.settings):
            reach = file.denied.get(finding.kind)
            if reach == "all" or (reach and any(self._is_member(each) == (reach == "workspace") for each in parents)):
                finding.denied_by = file.origin

    def _ignoring(self, package: Package, parents: list[Package], row: Row) -> Ignore | None:
        """Returns the ignore that hides a finding. One that names it but does not apply adds a sentence to `notes`."""
        cves = cves_among(row.get("aliases", ()))
        # Where a flaw has several CVEs, an alias may stand for only a part of it. All of its CVEs stand for the whole.
        ids = {*row.get("own_ids", ()), *(row.get("own_aliases", ()) if len(cves) <= 1 else ())}

        def names_it(ignore: Ignore) -> bool:
            if ignore.yanked:
                return row["kind"] == "yanked" and self._resolver.is_among(package, ignore.yanked)
            return str(ignore).upper() in ids | cves

        objections = {each: self._objection(each, package, parents, row) for each in filter(names_it, self._ignores)}
        self.used.update(objections)
        holding = [ignore for ignore, objection in objections.items() if not objection]
        has_every_cve = cves and cves <= {str(ignore).upper() for ignore in holding}
        for ignore in holding:
            if ignore.yanked or str(ignore).upper() in ids or has_every_cve:
                return ignore
        partly = f"is only a part of {row.get('advisory')}"
        self.notes += (f"The ignore of {each} by {each.origin} {why or partly}." for each, why in objections.items())
        return None

    def _objection(self, ignore: Ignore, package: Package, parents: list[Package], row: Row) -> str | None:
        """Returns why an ignore that names a finding does not apply, or None if it applies."""
        if isinstance(expiry := ignore.expiry, timedelta):
            if not (reported_on := row.get("reported_on")):
                return "expires after the advisory's date, which is not known"
            expiry = reported_on + min(expiry, date.max - reported_on)
        if expiry and expiry < self._today:
            return f"expired after {expiry}"
        for parent in parents if ignore.allowed_dependents else ():
            if not any(self._resolver.is_among(parent, spec) for spec in ignore.allowed_dependents):
                return f"does not allow {parent} to depend on {package.crate}"
        return None

    def _is_member(self, package: Package) -> bool:
        """Tells whether a package is a workspace member. Without manifests, any package at a path counts as one."""
        return package.source is None and all(
            outsider.name != package.crate for outsider in self._project.workspace.others
        )
