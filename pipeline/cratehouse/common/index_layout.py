"""Where a registry keeps a crate's index file and its downloads."""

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
    """The download address with its markers, from the `dl` of a `config.json`."""
    if dl is None or is_crates_io(dl):
        return CRATES_IO_DOWNLOADS + "/{crate}/{crate}-{version}.crate"
    return dl if _MARKER.search(dl) else dl.rstrip("/") + "/{crate}/{version}/download"


def is_crates_io(dl: str) -> bool:
    return dl.rstrip("/") in _CRATES_IO_SPELLINGS


def prefix(crate: pl.Expr) -> pl.Expr:
    length = crate.str.len_chars()
    return (
        pl.when(length < 3)
        .then(length.cast(pl.String))
        .when(length == 3)
        .then("3/" + crate.str.head(1))
        .otherwise(crate.str.head(2) + "/" + crate.str.slice(2, 2))
    )


def index_path(crate: pl.Expr) -> pl.Expr:
    return (prefix(crate) + "/" + crate).str.to_lowercase()


def index_path_of(crate: str) -> str:
    return str(pl.select(index_path(pl.lit(crate))).item())


def crate_file(crate: pl.Expr, version: pl.Expr) -> pl.Expr:
    return crate + "-" + version + ".crate"


def crate_url(dl: str | None) -> pl.Expr:
    """The address of each row's release."""
    return pl.concat_str(_MARKERS.get(piece, pl.lit(piece)) for piece in _MARKER.split(download_template(dl)))


_MARKERS = {
    "{crate}": pl.col("crate"),
    "{version}": pl.col("version"),
    "{prefix}": prefix(pl.col("crate")),
    "{lowerprefix}": prefix(pl.col("crate")).str.to_lowercase(),
    "{sha256-checksum}": pl.col("checksum"),
}
_MARKER = re.compile("(" + "|".join(map(re.escape, _MARKERS)) + ")")
