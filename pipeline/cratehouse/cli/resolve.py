import re
from enum import StrEnum
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import AsOf, name_and_version
from cratehouse.cli.results import print_json
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable, printable_lines
from cratehouse.connection import connect
from cratehouse.querying.running import plain_errors
from cratehouse.resolution.targets import find_platform, this_machine


class ResolveFormat(StrEnum):
    tree = "tree"
    json = "json"
    lock = "lock"


def resolve(
    release: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, the default one.")],
    features: Annotated[
        list[str] | None, typer.Option("--features", "-F", metavar="A,B", help="Features to turn on. Repeatable.")
    ] = None,
    no_default_features: Annotated[bool, typer.Option("--no-default-features", help="Turn the defaults off.")] = False,
    as_of: AsOf = None,
    rust_version: Annotated[
        str | None, typer.Option(metavar="V", help="Prefer releases that this Rust version can build.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="TRIPLE", help="Only what a build for this target compiles, with its features."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="TRIPLE", help="With --target: where build scripts run. Default: this machine."),
    ] = None,
    why: Annotated[str | None, typer.Option(metavar="CRATE", help="Show what leads to this crate.")] = None,
    format: Annotated[ResolveFormat, typer.Option(help="`lock` is a Cargo.lock.")] = ResolveFormat.tree,
    package: Annotated[
        str, typer.Option(metavar="NAME[@VERSION]", help="With `--format lock`: the package whose lockfile it is.")
    ] = "cratehouse-probe@0.0.0",
    data: options.Data = None,
) -> None:
    """Show what Cargo locks for a release. Exits 1 if there is no solution.

    Example: `cratehouse resolve reqwest --features json --why syn`
    """
    if format is ResolveFormat.lock and (target or why):
        raise typer.BadParameter("A Cargo.lock holds every package for every target. Leave out --target and --why.")
    if host and not target:
        raise typer.BadParameter("--host needs --target.")
    platform = find_platform(target) if target else None
    host_platform = find_platform(host) if host else this_machine()
    own_name, own_version = name_and_version(package)
    explained = name_and_version(why) if why else None

    from cratehouse.exporting.cargo_lock import cargo_lock
    from cratehouse.querying.graphs import Graph
    from cratehouse.resolution.requests import PackageId, Release
    from cratehouse.resolution.solving import solve
    from cratehouse.resolution.target_build import target_build

    asked = re.findall(r"[^,\s]+", ",".join(features or []))
    root = Release(*name_and_version(release), asked, not no_default_features)
    with plain_errors(), interruptible(connect(data)) as db:
        resolution = solve(db, root, as_of=as_of, rust_version=rust_version)
        verdict = {"status": resolution.status, "reason": resolution.reason, "reason_code": resolution.reason_code}
        if resolution.status == "unresolvable" or resolution.reason_code == "search_limit":
            if format is ResolveFormat.json:
                print_json(verdict | {"packages": []})
            raise CratehouseError(f"Found no lockfile for `{release}`: {resolution.reason}")
        if resolution.status != "exact":
            log.warning(f"This may not be Cargo's answer: {resolution.reason}")
        if format is ResolveFormat.lock:
            own = PackageId(own_name, own_version or "0.0.0", own=True)
            print(printable_lines(cargo_lock(db, resolution, own, rust_version)), end="")
            return
        build = target_build(db, resolution, root, platform, host_platform or platform) if platform else None
        graph = Graph.of(db, resolution, build)
    if format is ResolveFormat.json:
        print_json(verdict | {"packages": (graph.leading_to(*explained) if explained else graph).packages()})
    else:
        for line in graph.inverted_tree(*explained) if explained else graph.tree():
            print(printable(line))
