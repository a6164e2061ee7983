"""Applies `--ignore`, and a project's settings for cargo-audit and cargo-deny, to its findings."""

from collections.abc import Sequence
from datetime import date, timedelta

from cratehouse.audit.checks import Problem
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.audit_settings import Ignore, PackageSpec
from cratehouse.resolution import Lockfile, Package, Resolver


class Settings:
    def __init__(self, resolver: Resolver, project: Project, ignores: Sequence[Ignore], today: date) -> None:
        """`ignores` are those of the command. `today` is the date in UTC."""
        self._resolver, self._project, self._today = resolver, project, today
        self._ignores = [*ignores, *(each for file in project.settings for each in file.ignores)]
        # The ignores that name a finding, and a sentence for each of them that does not hide it.
        self.used: set[Ignore] = set()
        self.notes: list[str] = []

    def ignoring(self, lockfile: Lockfile, package: Package, problem: Problem) -> Ignore | None:
        named = [each for each in self._ignores if self._names(each, package, problem)]
        self.used.update(named)
        objections = {each: self._objection(each, lockfile, package, problem) for each in named}
        holding = [each for each in named if not objections[each]]
        has_every_cve = problem.cves <= {str(each).upper() for each in holding}
        for ignore in holding:
            if ignore.yanked or str(ignore).upper() in problem.ids or (problem.cves and has_every_cve):
                return ignore
        partly = f"is only a part of {problem.fields['advisory']}"
        self.notes += (f"The ignore of {each} by {each.origin} {objections[each] or partly}." for each in named)
        return None

    def denying(self, lockfile: Lockfile, package: Package, problem: Problem) -> str | None:
        """The file that denies the finding."""
        for file in self._project.settings:
            if reach := file.denied.get(problem.fields["kind"]):
                parents = lockfile.parents.get(package, ())
                if reach == "all" or any(self._is_member(each) == (reach == "workspace") for each in parents):
                    return file.origin
        return None

    def _names(self, ignore: Ignore, package: Package, problem: Problem) -> bool:
        if ignore.yanked:
            return problem.fields["kind"] == "yanked" and self._matches(ignore.yanked, package)
        return str(ignore).upper() in problem.ids | problem.cves

    def _objection(self, ignore: Ignore, lockfile: Lockfile, package: Package, problem: Problem) -> str | None:
        if isinstance(expiry := ignore.expiry, timedelta):
            if not problem.reported_on:
                return "expires after the advisory's date, which is not known"
            expiry = problem.reported_on + min(expiry, date.max - problem.reported_on)
        if expiry and expiry < self._today:
            return f"expired after {expiry}"
        for parent in lockfile.parents.get(package, ()) if ignore.allowed_dependents else ():
            if not any(self._matches(each, parent) for each in ignore.allowed_dependents):
                return f"does not allow {parent} to depend on {package.crate}"
        return None

    def _matches(self, spec: PackageSpec, package: Package) -> bool:
        return spec.crate == package.crate and (not spec.req or self._resolver.matches(spec.req, package.version))

    def _is_member(self, package: Package) -> bool:
        """Without the manifests, each package at a path is taken for a member."""
        return package.source is None and all(each.name != package.crate for each in self._project.workspace.others)
