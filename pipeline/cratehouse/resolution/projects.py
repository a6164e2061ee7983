"""Adds a project's own packages to the solver's registry."""

from collections.abc import Mapping, Sequence

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.crate_loader import Loader
from cratehouse.resolution.kernel.index import DEFAULT_FEATURES, DEV, FOREIGN, OPTIONAL
from cratehouse.resolution.registry import OWN_MARK
from cratehouse.resolution.requests import Dependency, OwnPackage, Project
from cratehouse.resolution.session import Session

# A dependency on an own package has the requirement `*`. This key meets it even if the version is a pre-release.
_OWN_KEY = "A1A0A0~"


def add_project(session: Session, project: Project) -> dict[str, int]:
    """Returns each own package's release, by its name. An equal project is added only once."""
    key, loader = repr(project), session.loader
    if key not in session.projects:
        crates = {each.name: f"{each.name}{OWN_MARK}{len(session.projects)}" for each in project.packages}
        _refuse_faults(session, project, crates)
        loader.load_reqs(session.db, ["*"])
        _add_declarations(loader, project.packages, crates)
        _add_features(loader, project.packages)
        session.projects[key] = dict(zip(crates, _add_releases(loader, project.packages, crates), strict=True))
    return session.projects[key]


def _refuse_faults(session: Session, project: Project, crates: Mapping[str, str]) -> None:
    if len(crates) < len(project.packages):
        raise CratehouseError("Two of the project's packages have the same name.")
    declared = [(package, each) for package in project.packages for each in package.dependencies]
    session.loader.load_reqs(session.db, sorted({each.req for _, each in declared if not each.own}))
    for package, each in declared:
        if each.own and each.crate not in crates:
            raise CratehouseError(f"`{package.name}` depends on `{each.crate}`, which the project does not hold.")
        if not each.own and not session.loader.bounds_of(session.db, each.req):
            raise CratehouseError(f"The requirement `{each.req}` on `{each.alias or each.crate}` is not valid.")


def _add_releases(loader: Loader, packages: Sequence[OwnPackage], crates: Mapping[str, str]) -> list[int]:
    """Each package is the only release of a crate."""
    releases = [loader.lengths["release_crate"] + place for place in range(len(packages))]
    names = loader.number_texts(list(crates.values()))
    loader.registry["crate_first_release"][names] = releases
    loader.registry["crate_release_count"][names] = 1
    loader.append("release_crate", names)
    loader.append("release_range", releases)
    loader.append("release_key", loader.number_texts([_OWN_KEY] * len(packages)))
    loader.append("release_version", loader.number_texts([each.version for each in packages]))
    loader.append("release_links", loader.number_texts([each.links for each in packages]))
    for name in ("prerelease", "invalid_reason", "flags", "published", "rust_version"):
        loader.append(f"release_{name}", [0] * len(packages))
    return releases


def _add_declarations(loader: Loader, packages: Sequence[OwnPackage], crates: Mapping[str, str]) -> None:
    declared = [each for package in packages for each in package.dependencies]
    # Declarations that are alike are one dependency.
    distinct = {repr(each): each for each in declared}
    numbers = {text: number for number, text in enumerate(distinct, loader.lengths["dependency_crate"])}
    counts = [len(package.dependencies) for package in packages]
    loader.append_lists(
        "release_declarations_end", "declaration_dependency", counts, [numbers[repr(each)] for each in declared]
    )
    loader.append("declaration_position", [position for count in counts for position in range(1, count + 1)])

    dependencies = distinct.values()
    texts: dict[str, list[str | None]] = {
        "crate": [crates[each.crate] if each.own else each.crate for each in dependencies],
        "alias": [each.alias or each.crate for each in dependencies],
        "req": ["*" if each.own else each.req for each in dependencies],
        "kind": [each.kind for each in dependencies],
        "target": [each.target for each in dependencies],
    }
    for name, column in texts.items():
        loader.append(f"dependency_{name}", loader.number_texts(column))
    loader.append("dependency_flags", [_flags(each) for each in dependencies])
    # Cargo drops an empty name from a dependency's features.
    features = [list(filter(None, each.features)) for each in dependencies]
    names = loader.number_texts([name for some in features for name in some])
    loader.append_lists("dependency_features_end", "dependency_features", list(map(len, features)), names)


def _flags(each: Dependency) -> int:
    flags = {
        OPTIONAL: each.optional,
        DEFAULT_FEATURES: each.default_features,
        DEV: each.kind == "dev",
        FOREIGN: each.elsewhere,
    }
    return sum(bit for bit, is_set in flags.items() if is_set)


def _add_features(loader: Loader, packages: Sequence[OwnPackage]) -> None:
    for features in map(_with_implicit_features, packages):
        # The kernel looks a feature up by the number of its name.
        ordered = sorted(zip(loader.number_texts(list(features)).tolist(), features.values(), strict=True))
        loader.append_lists("release_features_end", "feature_name", [len(ordered)], [name for name, _ in ordered])
        values = loader.number_values([value for _, enables in ordered for value in enables])
        loader.append_lists("feature_values_end", "feature_values", [len(enables) for _, enables in ordered], values)


def _with_implicit_features(package: OwnPackage) -> dict[str, list[str]]:
    declared = {feature: list(values) for feature, values in package.features.items()}
    values = {value for values in declared.values() for value in values}
    aliases = [each.alias or each.crate for each in package.dependencies if each.optional]
    return {alias: [f"dep:{alias}"] for alias in aliases if f"dep:{alias}" not in values} | declared
