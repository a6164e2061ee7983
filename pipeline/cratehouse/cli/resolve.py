import re
from typing import Annotated, Literal, NoReturn

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import AsOf, name_and_version
from cratehouse.cli.results import print_json
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable, printable_lines
from cratehouse.connection import connect
from cratehouse.querying.running import plain_errors
from cratehouse.resolution import Failure, Package, Request, SearchLimit, find_platform, this_machine

ResolveFormat = Literal["tree", "json", "lock"]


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
    format: Annotated[ResolveFormat, typer.Option(help="`lock` is a Cargo.lock.")] = "tree",
    package: Annotated[
        str, typer.Option(metavar="NAME[@VERSION]", help="With `--format lock`: the package whose lockfile it is.")
    ] = "cratehouse-probe@0.0.0",
    data: options.Data = None,
) -> None:
    """Show what Cargo locks for a release. Exits 1 if there is no solution.

    Example: `cratehouse resolve reqwest --features json --why syn`
    """
    if format == "lock" and (target or why):
        raise typer.BadParameter("A Cargo.lock holds every package for every target. Leave out --target and --why.")
    if host and not target:
        raise typer.BadParameter("--host needs --target.")
    platform = find_platform(target) if target else None
    host_platform = find_platform(host) if host else this_machine()
    own_name, own_version = name_and_version(package)
    explained = name_and_version(why) if why else None

    from cratehouse.exporting.cargo_lock import cargo_lock, for_dependent, lockfile_version
    from cratehouse.querying.tree import DependencyTree
    from cratehouse.resolution import Resolver

    def give_up(status: str, code: str, reason: str) -> NoReturn:
        if format == "json":
            print_json({"status": status, "reason": reason, "reason_code": code, "packages": []})
        raise CratehouseError(f"Found no lockfile for `{release}`: {reason}")

    asked = re.findall(r"[^,\s]+", ",".join(features or []))
    request = Request(*name_and_version(release), asked, not no_default_features, as_of, rust_version)
    with plain_errors(), interruptible(connect(data)) as db:
        resolver = Resolver(db)
        try:
            lockfile = resolver.lock(request)
        except SearchLimit as error:
            give_up("approximate", "search_limit", str(error))
        if isinstance(lockfile, Failure):
            give_up("unresolvable", lockfile.code, lockfile.reason)
        if lockfile.doubt:
            log.warning(f"This may not be Cargo's answer: {lockfile.doubt}")
        if format == "lock":
            whole = for_dependent(resolver, lockfile, Package(own_name, own_version or "0.0.0", None))
            print(printable_lines(cargo_lock(resolver, whole, lockfile_version(rust_version))), end="")
            return
        build = resolver.build(lockfile, request, platform, host_platform or platform) if platform else None
        tree = DependencyTree.of(resolver, lockfile, build)
    if format == "json":
        status, code = ("approximate", "other_registry") if lockfile.doubt else ("exact", None)
        packages = tree.packages(explained)
        print_json({"status": status, "reason": lockfile.doubt, "reason_code": code, "packages": packages})
    else:
        for line in tree.lines(explained):
            print(printable(line))
