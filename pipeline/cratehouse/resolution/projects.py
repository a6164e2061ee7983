"""Adds a project's own packages to the solver's registry."""

import hashlib
from typing import Any

import pyarrow as pa

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.kernel.index import DEFAULT_FEATURES, DEV, FOREIGN, OPTIONAL
from cratehouse.resolution.reading import Crates
from cratehouse.resolution.registry import OWN_MARK
from cratehouse.resolution.requests import Dependency, OwnPackage, Project
from cratehouse.resolution.session import Session

_TEXT, _TEXTS, _NUMBER = pa.string(), pa.list_(pa.string()), pa.int64()
_RELEASES = pa.schema(
    dict.fromkeys(("crate", "version", "version_key", "links", "rust_version", "invalid_reason"), _TEXT)
    | {"prerelease": _TEXT, "compatible_range": _TEXT, "flags": _NUMBER, "published": _NUMBER}
)
_DECLARATIONS = pa.schema(
    dict.fromkeys(("dependency", "alias", "req", "kind", "target"), _TEXT)
    | {"release": _NUMBER, "position": _NUMBER, "features": _TEXTS, "flags": _NUMBER, "digest": pa.uint64()}
)
_FEATURES = pa.schema({"release": _NUMBER, "feature": _TEXT, "enables": _TEXTS})
# A dependency on an own package has the requirement `*`. This key meets it even if the version is a pre-release.
_OWN_RELEASE = {"version_key": "A1A0A0~", "flags": 0, "published": 0}


def add_project(session: Session, project: Project) -> dict[str, int]:
    """Returns each own package's release, by its name. An equal project is added only once."""
    key, loader = repr(project), session.loader
    if key not in session.projects:
        crates = {each.name: f"{each.name}{OWN_MARK}{len(session.projects)}" for each in project.packages}
        if len(crates) < len(project.packages):
            raise CratehouseError("Two of the project's packages have the same name.")
        loader.add(session.db, _as_crates(project, crates))
        session.projects[key] = {name: loader.releases_of(crate)[0] for name, crate in crates.items()}
    for each in (each for package in project.packages for each in package.dependencies if not each.own):
        if not loader.bounds_of(session.db, each.req):
            raise CratehouseError(f"The requirement `{each.req}` on `{each.alias or each.crate}` is not valid.")
    return session.projects[key]


def _as_crates(project: Project, crates: dict[str, str]) -> Crates:
    releases, declarations, features = [], [], []
    for release, package in enumerate(project.packages):
        releases.append(
            _OWN_RELEASE | {"crate": crates[package.name], "version": package.version, "links": package.links}
        )
        for position, dependency in enumerate(package.dependencies, 1):
            declarations.append(_declaration(package, dependency, crates) | {"release": release, "position": position})
        for feature, enables in _with_implicit_features(package).items():
            features.append({"release": release, "feature": feature, "enables": enables})
    return Crates(
        list(crates.values()),
        pa.Table.from_pylist(releases, _RELEASES),
        pa.Table.from_pylist(declarations, _DECLARATIONS),
        pa.Table.from_pylist(features, _FEATURES),
    )


def _declaration(package: OwnPackage, each: Dependency, crates: dict[str, str]) -> dict[str, Any]:
    if each.own and each.crate not in crates:
        raise CratehouseError(f"`{package.name}` depends on `{each.crate}`, which the project does not hold.")
    flags = {
        OPTIONAL: each.optional,
        DEFAULT_FEATURES: each.default_features,
        DEV: each.kind == "dev",
        FOREIGN: each.elsewhere,
    }
    row = {
        "dependency": crates[each.crate] if each.own else each.crate,
        "alias": each.alias or each.crate,
        "req": "*" if each.own else each.req,
        "kind": each.kind,
        "target": each.target,
        "features": list(each.features),
        "flags": sum(bit for bit, is_set in flags.items() if is_set),
    }
    return row | {"digest": int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=8).digest())}


def _with_implicit_features(package: OwnPackage) -> dict[str, list[str]]:
    declared = {feature: list(values) for feature, values in package.features.items()}
    values = {value for values in declared.values() for value in values}
    aliases = [each.alias or each.crate for each in package.dependencies if each.optional]
    return {alias: [f"dep:{alias}"] for alias in aliases if f"dep:{alias}" not in values} | declared
