"""Works out the path of a crate's file in a registry index, and the address from which a release is downloaded."""

import re

import polars as pl

CRATES_IO_DOWNLOADS = "https://static.crates.io/crates"
# What crates.io's config.json has said over the years.
_CRATES_IO_SPELLINGS = {
    CRATES_IO_DOWNLOADS,
    "https://crates.io/api/v1/crates",
    CRATES_IO_DOWNLOADS + "/{crate}/{crate}-{version}.crate",
}


def download_template(dl: str | None) -> str:
    """Returns the download URL with markers such as `{crate}`, given the `dl` field of an index's `config.json`."""
    if dl is None or is_crates_io(dl):
        return CRATES_IO_DOWNLOADS + "/{crate}/{crate}-{version}.crate"
    return dl if _MARKER.search(dl) else dl.rstrip("/") + "/{crate}/{version}/download"


def is_crates_io(dl: str) -> bool:
    """Tells whether the `dl` field of an index's `config.json` is that of crates.io."""
    return dl.rstrip("/") in _CRATES_IO_SPELLINGS


def prefix(crate: pl.Expr) -> pl.Expr:
    """Returns the folders under which an index keeps a crate, such as `se/rd` for `serde`, in the name's own case."""
    length = crate.str.len_chars()
    return (
        pl.when(length < 3)
        .then(length.cast(pl.String))
        .when(length == 3)
        .then("3/" + crate.str.head(1))
        .otherwise(crate.str.head(2) + "/" + crate.str.slice(2, 2))
    )


def index_path(crate: pl.Expr) -> pl.Expr:
    """Returns the path of each crate's file in an index, such as `se/rd/serde`."""
    return (prefix(crate) + "/" + crate).str.to_lowercase()


def index_path_of(crate: str) -> str:
    """Returns the path of one crate's file in an index, such as `se/rd/serde`."""
    return str(pl.select(index_path(pl.lit(crate))).item())


def crate_file(crate: pl.Expr, version: pl.Expr) -> pl.Expr:
    """Returns the name of each release's archive, such as `serde-1.0.0.crate`."""
    return crate + "-" + version + ".crate"


def crate_url(dl: str | None) -> pl.Expr:
    """Returns an expression for a release's download URL, from the columns `crate`, `version` and `checksum`."""
    return pl.concat_str(_MARKERS.get(piece, pl.lit(piece)) for piece in _MARKER.split(download_template(dl)))


_MARKERS = {
    "{crate}": pl.col("crate"),
    "{version}": pl.col("version"),
    "{prefix}": prefix(pl.col("crate")),
    "{lowerprefix}": prefix(pl.col("crate")).str.to_lowercase(),
    "{sha256-checksum}": pl.col("checksum"),
}
_MARKER = re.compile("(" + "|".join(map(re.escape, _MARKERS)) + ")")
