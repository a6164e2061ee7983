from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from cratehouse.builder.options import DEFAULT_MIN_AGE
from cratehouse.cli import options
from cratehouse.cli.auditing import Excluded, MinAge, Paths, exit_code_2_on_errors, finish
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import say
from cratehouse.connection import connect


class PlanFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def fix(
    paths: Paths = None,
    write: Annotated[bool, typer.Option("--write", help="Make the changes in Cargo.lock, and in Cargo.toml.")] = False,
    manifests: Annotated[bool, typer.Option("--manifests", help="Also raise the project's own requirements.")] = False,
    min_age: MinAge = DEFAULT_MIN_AGE,
    format: Annotated[PlanFormat, typer.Option(help="`markdown` is the text of a pull request.")] = PlanFormat.table,
    exclude: Excluded = None,
    data: options.Data = None,
) -> None:
    """Give each project one plan that fixes its findings and does no harm. Offline.

    Exits 1 if a failing finding remains after the plan, and 2 on any error.

    Example: `cratehouse fix --manifests --write`
    """
    from cratehouse.audit.fixes.writing import write_plan
    from cratehouse.audit.model import Plans, Policy, as_json
    from cratehouse.audit.output.plans import plans_as_markdown, plans_as_text
    from cratehouse.audit.project import Choices
    from cratehouse.audit.run import audit
    from cratehouse.ingest.projects.search import nearest_project_file, projects_at_all
    from cratehouse.resolution import Resolver

    with exit_code_2_on_errors():
        projects, plans = projects_at_all(paths or [nearest_project_file()], exclude or []), []
        with interruptible(connect(data)) as db:
            result, audited = audit(db, Resolver(db), projects, Choices(min_age=timedelta(days=min_age)))
            errors = [each.error for each in result.projects if each.error]
            for project, planner in ((each.project, each.planner) for each in audited if each.planner):
                trial = planner.trial(manifests)
                plans.append(plan := planner.plan(trial, project.name, project.path))
                # A search through a repository leaves no new lockfile beside a library that needs no fix.
                if write and (plan.commands or (not project.lockfile and len(projects) == 1)):
                    try:
                        write_plan(project, plan, trial)
                        plan.written = True
                    except CratehouseError as error:
                        errors.append(str(error))
        notes = list(filter(None, [*result.notes, result.stale_advisories]))
        if format is PlanFormat.json:
            text = as_json(Plans(result.snapshot, plans, notes))
        else:
            text = (plans_as_markdown if format is PlanFormat.markdown else plans_as_text)(plans)
            for note in notes:
                say(note)
    finish(text if plans else None, errors, any(Policy().fails(each) for plan in plans for each in plan.remains))
