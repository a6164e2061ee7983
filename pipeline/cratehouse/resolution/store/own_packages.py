"""Turns a project's own packages into the same tables that the solver loads a registry's crates from."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from msgspec.structs import asdict

from cratehouse.parsing.manifest import Declaration, OwnManifest
from cratehouse.resolution.kernel.index import BUILD, DEFAULT_FEATURES, DEV, FOREIGN, GUESSED, OPTIONAL
from cratehouse.resolution.store.arrays import Crates, ReleaseRows

# A dependency on an own package has the requirement `*`. This key meets it even if the version is a pre-release.
_OWN_KEY = "A1A0A0~"
_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_RELEASES = dict.fromkeys(("crate", "version", "version_key", "links", "rust_version", "invalid_reason"), _TEXT)
_RELEASES |= {"prerelease": _TEXT, "compatible_range": _TEXT, "flags": pa.int32(), "published": pa.int64()}
_DECLARATIONS = {"release": pa.int64(), "position": pa.int64(), "features": _TEXTS, "flags": pa.int32()}
_DECLARATIONS |= dict.fromkeys(("dependency", "alias", "req", "kind", "target"), _TEXT) | {"digest": pa.uint64()}
_FEATURES = {"release": pa.int64(), "feature": _TEXT, "enables": _TEXTS}


def as_crates(manifests: Mapping[str, OwnManifest]) -> Crates:
    """Returns each manifest as a crate with a single release.

    The keys of `manifests` are the names of those crates. A dependency on one of the packages must use that name too.
    """
    releases, declarations, features = [], [], []
    for release, (crate, manifest) in enumerate(manifests.items()):
        flags = GUESSED if manifest.is_guessed else 0
        releases.append(asdict(manifest) | {"crate": crate, "version_key": _OWN_KEY, "published": 0, "flags": flags})
        for position, declaration in enumerate(manifest.declarations):
            row = asdict(declaration) | {"release": release, "position": position, "dependency": declaration.crate}
            declarations.append(row | {"flags": _flags(declaration), "digest": hash(declaration) % 2**64})
        for feature, enables in _with_implicit_features(manifest).items():
            features.append({"release": release, "feature": feature, "enables": enables})
    return Crates(
        list(manifests),
        _table(releases, _RELEASES),
        ReleaseRows.of(_table(declarations, _DECLARATIONS)),
        ReleaseRows.of(_table(features, _FEATURES)),
    )


def _table(rows: Sequence[Mapping[str, Any]], columns: dict[str, pa.DataType]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(columns))


def _flags(declaration: Declaration) -> int:
    flags = {
        OPTIONAL: declaration.optional,
        DEFAULT_FEATURES: declaration.default_features,
        DEV: declaration.kind == "dev",
        BUILD: declaration.kind == "build",
        FOREIGN: declaration.elsewhere,
    }
    return sum(bit for bit, is_set in flags.items() if is_set)


def _with_implicit_features(manifest: OwnManifest) -> dict[str, list[str]]:
    """Returns the manifest's features, with one for each optional dependency that no feature names with `dep:`."""
    values = {value for values in manifest.features.values() for value in values}
    aliases = [declaration.alias for declaration in manifest.declarations if declaration.optional]
    return {alias: [f"dep:{alias}"] for alias in aliases if f"dep:{alias}" not in values} | manifest.features
