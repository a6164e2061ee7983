"""Applies `--ignore`, and a project's settings for cargo-audit and cargo-deny, to its findings."""

from collections.abc import Sequence
from datetime import date, timedelta

from cratehouse.audit.checks import Problem
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.audit_settings import Ignore, PackageSpec
from cratehouse.resolution import Lockfile, Package, Resolver


class Settings:
    """Decides which findings of one project are ignored, and which warnings fail the audit."""

    def __init__(self, resolver: Resolver, project: Project, ignores: Sequence[Ignore], today: date) -> None:
        """Combines the command's `ignores` with the project's settings files. `today` is the date in UTC."""
        self._resolver, self._project, self._today = resolver, project, today
        self._ignores = [*ignores, *(ignore for file in project.settings for ignore in file.ignores)]
        # The ignores that name a finding, and a sentence for each one that names a finding but does not hide it.
        self.used: set[Ignore] = set()
        self.notes: list[str] = []

    def ignoring(self, lockfile: Lockfile, package: Package, problem: Problem) -> Ignore | None:
        """Returns the ignore that hides a problem, if there is one.

        An ignore that names the problem but does not apply, such as an expired one, adds a sentence to `notes`.
        """
        named = [ignore for ignore in self._ignores if self._names(ignore, package, problem)]
        self.used.update(named)
        objections = {ignore: self._objection(ignore, lockfile, package, problem) for ignore in named}
        holding = [ignore for ignore in named if not objections[ignore]]
        has_every_cve = problem.cves <= {str(ignore).upper() for ignore in holding}
        for ignore in holding:
            if ignore.yanked or str(ignore).upper() in problem.ids or (problem.cves and has_every_cve):
                return ignore
        partly = f"is only a part of {problem.fields.get('advisory')}"
        self.notes += (f"The ignore of {ignore} by {ignore.origin} {objections[ignore] or partly}." for ignore in named)
        return None

    def denying(self, lockfile: Lockfile, package: Package, problem: Problem) -> str | None:
        """Returns the name of the settings file that makes this problem fail the audit, if there is one."""
        for file in self._project.settings:
            if reach := file.denied.get(problem.fields["kind"]):
                parents = lockfile.parents.get(package, ())
                if reach == "all" or any(self._is_member(parent) == (reach == "workspace") for parent in parents):
                    return file.origin
        return None

    def _names(self, ignore: Ignore, package: Package, problem: Problem) -> bool:
        if ignore.yanked:
            return problem.fields["kind"] == "yanked" and self._matches(ignore.yanked, package)
        return str(ignore).upper() in problem.ids | problem.cves

    def _objection(self, ignore: Ignore, lockfile: Lockfile, package: Package, problem: Problem) -> str | None:
        """Returns why an ignore that names the problem does not apply, or None if it applies."""
        if isinstance(expiry := ignore.expiry, timedelta):
            if not problem.reported_on:
                return "expires after the advisory's date, which is not known"
            expiry = problem.reported_on + min(expiry, date.max - problem.reported_on)
        if expiry and expiry < self._today:
            return f"expired after {expiry}"
        for parent in lockfile.parents.get(package, ()) if ignore.allowed_dependents else ():
            if not any(self._matches(spec, parent) for spec in ignore.allowed_dependents):
                return f"does not allow {parent} to depend on {package.crate}"
        return None

    def _matches(self, spec: PackageSpec, package: Package) -> bool:
        return spec.crate == package.crate and (not spec.req or self._resolver.matches(spec.req, package.version))

    def _is_member(self, package: Package) -> bool:
        """Tells whether a package is a workspace member. Without manifests, any package at a path counts as one."""
        return package.source is None and all(
            outsider.name != package.crate for outsider in self._project.workspace.others
        )
