from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cratehouse.builder.options import DEFAULT_MIN_AGE
from cratehouse.cli import options
from cratehouse.cli.auditing import DEFAULT_MAX_AGE, Excluded, MaxAge, MinAge, Paths, exit_code_2_on_errors, finish
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import say
from cratehouse.connection import connect

if TYPE_CHECKING:
    from cratehouse.audit.model import Plan


PlanFormat = Literal["table", "json", "markdown"]


def fix(
    paths: Paths = None,
    write: Annotated[bool, typer.Option("--write", help="Make the changes in Cargo.lock, and in Cargo.toml.")] = False,
    manifests: Annotated[bool, typer.Option("--manifests", help="Also raise the project's own requirements.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Plan only for this advisory or crate. Repeatable.")
    ] = None,
    min_age: MinAge = DEFAULT_MIN_AGE,
    format: Annotated[PlanFormat, typer.Option(help="`markdown` is the text of a pull request.")] = "table",
    max_age: MaxAge = DEFAULT_MAX_AGE,
    exclude: Excluded = None,
    data: options.Data = None,
) -> None:
    """Give each project one plan that fixes its findings and does no harm. Offline.

    Exits 1 if a failing finding remains after the plan, and 2 on any error.

    Example: `cratehouse fix --manifests --write`
    """
    from cratehouse.audit.fixes.plan import PlanOptions
    from cratehouse.audit.model import Plans, Policy, as_json
    from cratehouse.audit.project import Choices
    from cratehouse.audit.run import audit
    from cratehouse.common.templates import render
    from cratehouse.exporting.project_files import write_project
    from cratehouse.ingest.projects.search import projects_at_all
    from cratehouse.ingest.projects.trees import Disk

    plans: list[Plan] = []
    with exit_code_2_on_errors(), _naming_written_files_if_cut_short(plans):
        projects = projects_at_all(paths or [], exclude or [], disk := Disk(str(Path.cwd())))
        with interruptible(connect(data)) as db:
            choices = Choices(timedelta(days=min_age), plan=PlanOptions(manifests, only or ()))
            result, audited = audit(db, projects, choices, data, max_age)
            errors = result.errors
            for locked, (plan, trial) in ((done.locked, done.plan) for done in audited if done.locked and done.plan):
                plans.append(plan)
                # Among several projects, one that has no lockfile and needs no fix is not given a lockfile.
                is_due = plan.commands or (not locked.project.lockfile and len(projects) == 1)
                if write and not result.too_old and is_due:
                    try:
                        lockfile = trial.solution.lockfile
                        write_project(
                            disk,
                            locked.resolver,
                            locked.project,
                            lockfile,
                            trial.raises,
                            plan.doubt,
                            plan.written_files,
                        )
                        plan.written = True
                    except CratehouseError as error:
                        errors.append(str(error))
        findings = result.open_findings()
        notes = [
            *(
                f"--only {name} matches no open finding."
                for name in only or ()
                if not any(each.is_among([name]) for each in findings)
            ),
            *(str(gap) for gap in result.not_checked if gap.is_news),
            *result.notes,
            *result.out_of_date,
        ]
        document = Plans(result.snapshot, plans, notes)
        template = "audit/output/plans.md.jinja" if format == "markdown" else "audit/output/plans.txt.jinja"
        text = as_json(document) if format == "json" else render(template, plans=document, only=only or [])
    finish(text if plans else None, errors, any(Policy().fails(finding) for plan in plans for finding in plan.remains))


@contextmanager
def _naming_written_files_if_cut_short(plans: list["Plan"]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for file in (file for plan in plans for file in plan.written_files):
            say(f"Wrote {file}.")
        raise
