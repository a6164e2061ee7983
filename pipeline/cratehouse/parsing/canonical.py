"""The fast path: lines spelled exactly as crates.io spells them.

One regular expression proves that a line is a well-typed record whose strings hold no bracket, brace or quote.
Such a line can then be cut at fixed marks, with no JSON parser. Every line of the real index is one.
"""

import polars as pl

from cratehouse.parsing.parsed import Parsed

_CHARACTER = r"[ !#-Z^-z|~]"
_TEXT = f'"{_CHARACTER}*"'
_NAME = f'"{_CHARACTER}+"'
_TEXTS = rf"\[(?:{_TEXT}(?:,{_TEXT})*)?\]"
_FLAG = "(?:true|false)"
_DEPENDENCY = (
    rf'\{{"name":{_NAME},"req":{_TEXT},"features":{_TEXTS},"optional":{_FLAG},"default_features":{_FLAG},'
    rf'"target":(?:null|"(?:{_CHARACTER}|\\")*"),"kind":{_TEXT}(?:,"package":{_NAME})?\}}'
)
_FEATURES = rf"\{{(?:{_TEXT}:{_TEXTS}(?:,{_TEXT}:{_TEXTS})*)?\}}"
_DAY = (
    r"(?:(?:19|2[0-9])[0-9]{2}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    r"|(?:0[13578]|1[02])-31)|20(?:[02468][048]|[13579][26])-02-29)"
)
_TIME = f'"{_DAY}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z"'
_LINE = (
    rf'^\{{"name":{_NAME},"vers":{_TEXT},"deps":\[(?:{_DEPENDENCY}(?:,{_DEPENDENCY})*)?\],"cksum":{_TEXT},'
    rf'"features":{_FEATURES}(?:,"features2":{_FEATURES})?,"yanked":{_FLAG}(?:,"links":{_TEXT})?'
    rf'(?:,"rust_version":{_TEXT})?(?:,"pubtime":{_TIME})?(?:,"v":[0-9])?\}}$'
)
_DEPENDENCY_FIELDS = (
    r'^,?\{"name":"(?<name>[^"]*)","req":"(?<req>[^"]*)","features":\[(?<features>[^\]]*)\],'
    r'"optional":(?<optional>[a-z]+),"default_features":(?<default_features>[a-z]+),'
    r'"target":(?:null|"(?<target>(?:[^"\\]|\\")*)"),"kind":"(?<kind>[^"]*)"(?:,"package":"(?<package>[^"]*)")?'
)


def is_canonical(line: pl.Expr) -> pl.Expr:
    return line.str.contains(_LINE)


def identify(line: pl.Expr) -> pl.Expr:
    """The `crate` and `version` of a canonical line."""
    return line.str.extract_groups(r'^\{"name":"(?<crate>[^"]*)","vers":"(?<version>[^"]*)').struct.unnest()


def parse(lines: pl.DataFrame) -> Parsed:
    """`lines` has the columns `release` and `record`."""
    record, rest = pl.col("record"), pl.col("rest")
    sections = (
        lines.with_columns(start=_find(record, '","deps":[') + len('","deps":['), end=_find(record, '],"cksum":"'))
        .select(
            "release",
            # The last `}` is left out, so that splitting at the others leaves no empty piece.
            deps=record.str.slice(pl.col("start"), (pl.col("end") - pl.col("start") - 1).clip(0)),
            rest=record.str.slice(pl.col("end") + len('],"cksum":"')),
        )
        .with_columns(start=_find(rest, '","features":{'), end=_find(rest, '},"yanked":'))
        .select(
            "release",
            "deps",
            checksum=rest.str.head(pl.col("start")),
            tables=rest.str.slice(pl.col("start") + 14, pl.col("end") - pl.col("start") - 14),
            rest=rest.str.slice(pl.col("end") + 1),
        )
    )
    releases = sections.select(
        "release",
        "checksum",
        yanked=rest.str.starts_with(',"yanked":true'),
        links=rest.str.extract(r',"links":"([^"]*)"'),
        rust_version=rest.str.extract(r',"rust_version":"([^"]*)"'),
        pubtime=rest.str.extract(r',"pubtime":"([^"]*)"'),
        schema_version=rest.str.extract(r',"v":([0-9])\}$').cast(pl.UInt32).fill_null(1),
        extra=pl.lit(None, pl.String),
        skip_reason=pl.lit(None, pl.String),
    )
    return Parsed(releases, _dependencies(sections), _features(sections))


def _dependencies(sections: pl.DataFrame) -> pl.DataFrame:
    text = pl.col("deps")
    declared = (
        sections.filter(text != "")
        .select("release", text.str.split("}"))
        .with_columns(position=pl.int_ranges(1, text.list.len() + 1, dtype=pl.Int32))
        .explode("deps", "position")
    )
    # Releases of a crate repeat their declarations: nine in ten need not be taken apart again.
    distinct, index = dictionary_of(declared["deps"])
    fields = (
        distinct.str.extract_groups(_DEPENDENCY_FIELDS)
        .struct.unnest()
        .with_columns(
            pl.col("optional", "default_features") == "true",
            features=_texts(pl.col("features")),
            target=pl.col("target").str.replace_all('\\"', '"', literal=True),
            registry=pl.lit(None, pl.String),
            extra=pl.lit(None, pl.String),
        )
    )
    return declared.select("release", "position").hstack(fields[index])


def _features(sections: pl.DataFrame) -> pl.DataFrame:
    tables, entry = pl.col("tables"), pl.col("entry")
    declared = (
        sections.filter(tables != "")
        .select("release", tables.str.split('},"features2":{'))
        .with_columns(from_features2=pl.int_ranges(tables.list.len()))
        .explode("tables", "from_features2")
        .filter(tables != "")
        .select("release", pl.col("from_features2") == 1, entry=tables.str.strip_suffix("]").str.split("]"))
        .explode("entry")
    )
    distinct, index = dictionary_of(declared["entry"])
    fields = (
        distinct.to_frame("entry")
        .select(entry.str.strip_prefix(",").str.slice(1).str.split_exact('":[', 1).struct.unnest())
        .select(feature="field_0", enables=_texts(pl.col("field_1")))
    )
    return declared.drop("entry").hstack(fields[index])


def dictionary_of(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and the place of each text among them."""
    encoded = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(encoded.dictionary), pl.Series(encoded.indices)


def _texts(inside_brackets: pl.Expr) -> pl.Expr:
    return inside_brackets.str.extract_all('"[^"]*"').list.eval(pl.element().str.strip_chars('"'))


def _find(text: pl.Expr, mark: str) -> pl.Expr:
    return text.str.find(mark, literal=True).cast(pl.Int64)
