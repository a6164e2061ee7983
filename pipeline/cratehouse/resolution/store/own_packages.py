"""Spells a project's own packages as the tables that crates are loaded from. Each is the only release of a crate."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from cratehouse.parsing.manifest import Declaration, OwnManifest
from cratehouse.resolution.kernel.index import DEFAULT_FEATURES, DEV, FOREIGN, GUESSED, OPTIONAL
from cratehouse.resolution.store.arrays import Crates, Listed

# A dependency on an own package has the requirement `*`. This key meets it even if the version is a pre-release.
_OWN_KEY = "A1A0A0~"
_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_RELEASES = dict.fromkeys(("crate", "version", "version_key", "links", "rust_version", "invalid_reason"), _TEXT)
_RELEASES |= {"prerelease": _TEXT, "compatible_range": _TEXT, "flags": pa.int32(), "published": pa.int64()}
_DECLARATIONS = {"release": pa.int64(), "position": pa.int64(), "features": _TEXTS, "flags": pa.int32()}
_DECLARATIONS |= dict.fromkeys(("dependency", "alias", "req", "kind", "target"), _TEXT) | {"digest": pa.uint64()}
_FEATURES = {"release": pa.int64(), "feature": _TEXT, "enables": _TEXTS}


def as_crates(manifests: Mapping[str, OwnManifest]) -> Crates:
    """`manifests` has each package by its name as a crate. Their declarations spell crates in the same way."""
    releases, declarations, features = [], [], []
    for release, (crate, manifest) in enumerate(manifests.items()):
        fields = {"version": manifest.version, "links": manifest.links, "flags": GUESSED * manifest.is_guessed}
        releases.append(
            {"crate": crate, "version_key": _OWN_KEY, "published": 0, "rust_version": manifest.rust_version} | fields
        )
        for position, each in enumerate(manifest.declarations):
            texts = {name: getattr(each, name) for name in ("alias", "req", "kind", "target", "features")}
            numbers = {"release": release, "position": position, "flags": _flags(each), "digest": hash(each) % 2**64}
            declarations.append({"dependency": each.crate} | texts | numbers)
        for feature, enables in _with_implicit_features(manifest).items():
            features.append({"release": release, "feature": feature, "enables": enables})
    listed = (Listed.of(_table(*each)) for each in ((declarations, _DECLARATIONS), (features, _FEATURES)))
    return Crates(list(manifests), _table(releases, _RELEASES), *listed)


def _table(rows: Sequence[Mapping[str, Any]], columns: dict[str, pa.DataType]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(columns))


def _flags(each: Declaration) -> int:
    flags = {OPTIONAL: each.optional, DEFAULT_FEATURES: each.default_features, DEV: each.kind == "dev"}
    return sum(bit for bit, is_set in (flags | {FOREIGN: each.elsewhere}).items() if is_set)


def _with_implicit_features(manifest: OwnManifest) -> dict[str, list[str]]:
    values = {value for values in manifest.features.values() for value in values}
    aliases = [each.alias for each in manifest.declarations if each.optional]
    return {alias: [f"dep:{alias}"] for alias in aliases if f"dep:{alias}" not in values} | manifest.features
