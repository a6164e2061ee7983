"""Parses *canonical* index lines quickly: those that are spelled exactly as crates.io spells them.

No string of such a line holds a bracket, a brace or a quote, so it can be cut into pieces at its braces with no JSON
parser. One regular expression checks each distinct piece, and another one their order. Every line of the real index is
canonical.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.dictionaries import dictionary_of, owners_of, spans
from cratehouse.parsing.parsed import Parsed
from cratehouse.parsing.pieces import cut, flattened, lines_of

_CHARACTER = r"[ !#-Z^-z|~]"
_TEXT = f'"{_CHARACTER}*"'
_NAME = f'"{_CHARACTER}+"'
_TEXTS = rf"\[(?:{_TEXT}(?:,{_TEXT})*)?\]"
_FLAG = "(?:true|false)"
_DAY = (
    r"(?:(?:19|2[0-9])[0-9]{2}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    r"|(?:0[13578]|1[02])-31)|20(?:[02468][048]|[13579][26])-02-29)"
)
_TIME = f'"{_DAY}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z"'
_START = rf'\{{"name":{_NAME},"vers":{_TEXT},"deps":\['
_CHECKSUM = rf'\],"cksum":{_TEXT},"features":'
# The kinds of piece, each under a letter. No text is of two kinds.
_KINDS = {
    "D": (
        rf'\{{"name":{_NAME},"req":{_TEXT},"features":{_TEXTS},"optional":{_FLAG},"default_features":{_FLAG},'
        rf'"target":(?:null|"(?:{_CHARACTER}|\\")*"),"kind":{_TEXT}(?:,"package":{_NAME})?'
    ),
    "S": _START,
    "C": rf"\}}{_CHECKSUM}",
    # The start of a release that has no dependency, up to its features.
    "N": _START + _CHECKSUM,
    "T": rf"\{{(?:{_TEXT}:{_TEXTS}(?:,{_TEXT}:{_TEXTS})*)?",
    "Y": (
        rf'\}},"yanked":{_FLAG}(?:,"links":{_TEXT})?(?:,"rust_version":{_TEXT})?(?:,"pubtime":{_TIME})?'
        r'(?:,"v":[0-9])?'
    ),
    ",": r"\},",
    "2": r'\},"features2":',
    "E": r"\}",
}
# The start, declarations, the checksum, one or two feature tables, `yanked` with what follows it, and the end.
_ORDER = "^(?:SD(?:,D)*C|N)T(?:2T)?YE$"
_DEPENDENCY_FIELDS = (
    r'^\{"name":"(?<name>[^"]*)","req":"(?<req>[^"]*)","features":\[(?<features>[^\]]*)\],'
    r'"optional":(?<optional>[a-z]+),"default_features":(?<default_features>[a-z]+),'
    r'"target":(?:null|"(?<target>(?:[^"\\]|\\")*)"),"kind":"(?<kind>[^"]*)"(?:,"package":"(?<package>[^"]*)")?'
)


class Lines(NamedTuple):
    """Index lines that were cut before each brace into pieces of text, with each distinct piece stored once."""

    # Each line's `record`, whether it is `canonical`, and the numbers of its `pieces`.
    rows: pl.DataFrame
    # The `text` of each piece, and its `kind`: the code of its letter in `_KINDS`, or 0 if it matches none.
    pieces: pl.DataFrame


def prove(content: bytes) -> Lines:
    """Checks which index lines are spelled exactly as crates.io spells them, so that the quick parser can read them.

    It returns each line with that answer, and with the fragments of text that it falls into when it is cut before each
    brace. `content` is UTF-8, and each of its lines ends with a line feed.
    """
    texts, numbers, line_ends = cut(content)
    kinds, unknown = np.zeros(len(texts), np.uint8), texts.to_frame().with_row_index()
    for letter, pattern in _KINDS.items():
        matches = unknown["text"].str.contains(f"^{pattern}$")
        kinds[unknown["index"].filter(matches).to_numpy()] = ord(letter)
        unknown = unknown.filter(~matches)
    flat, offsets = flattened(numbers)
    letters = pa.LargeStringArray.from_buffers(len(numbers), pa.py_buffer(offsets), pa.py_buffer(kinds[flat]))
    rows = {"record": lines_of(content, line_ends), "canonical": pl.Series(letters).str.contains(_ORDER)}
    return Lines(pl.DataFrame(rows | {"pieces": numbers}), pl.DataFrame({"text": texts, "kind": kinds}))


def prove_lines(lines: pl.Series) -> Lines:
    return prove((lines + "\n").str.join().item().encode())


def is_canonical(lines: pl.Series) -> pl.Series:
    return prove_lines(lines).rows["canonical"]


def identify(line: pl.Expr) -> pl.Expr:
    """Extracts the columns `crate` and `version` from lines in the spelling of crates.io."""
    return line.str.extract_groups(r'^\{"name":"(?<crate>[^"]*)","vers":"(?<version>[^"]*)').struct.unnest()


def parse(lines: pl.DataFrame, pieces: pl.DataFrame) -> Parsed:
    """Takes index lines that are spelled as crates.io spells them apart into releases, dependencies and features.

    The lines were cut before each brace, and the frame `pieces` holds each distinct piece of text once. `lines` has the
    columns `release` and `pieces`, which lists the row numbers of a line's pieces in that frame.
    """
    (flat, offsets), texts = flattened(lines["pieces"]), pieces["text"]
    kinds, starts, ends = pieces["kind"].to_numpy(), offsets[:-1], offsets[1:]
    # See `_ORDER` for the place of each piece in its line.
    first_table = ends - np.where(kinds[flat[ends - 4]] == ord("2"), 5, 3)
    counts = (first_table - 1 - starts) // 2
    owners, positions = owners_of(counts), spans(np.ones_like(counts), counts)

    declarations, declaration_numbers = dictionary_of(pl.Series(flat[starts[owners] + 2 * positions - 1]))
    dependencies = pl.DataFrame({"release": lines["release"].gather(owners), "declaration": declaration_numbers})
    second_table = np.where(first_table == ends - 3, 0, flat[ends - 3] + 1)
    pairs, pair_numbers = dictionary_of(pl.Series(second_table.astype(np.int64) << 32 | flat[first_table]))
    rests, rest_numbers = dictionary_of(pl.Series(flat[ends - 2]))
    releases = pl.DataFrame(
        {
            "release": lines["release"],
            "checksum": texts.gather(flat[first_table - 1]).str.split('"').list.get(-4),
            "feature_tables": pair_numbers,
        }
    ).hstack(_after_features(texts.gather(rests))[rest_numbers])
    return Parsed(releases, dependencies, _declarations(texts.gather(declarations)), _features(texts, pairs))


def _after_features(texts: pl.Series) -> pl.DataFrame:
    text = pl.col("text")
    return texts.to_frame().select(
        yanked=text.str.starts_with('},"yanked":true'),
        links=text.str.extract(r',"links":"([^"]*)"'),
        rust_version=text.str.extract(r',"rust_version":"([^"]*)"'),
        pubtime=text.str.extract(r',"pubtime":"([^"]*)"'),
        schema_version=text.str.extract(r',"v":([0-9])$').cast(pl.UInt32).fill_null(1),
        extra=pl.lit(None, pl.String),
        skip_reason=pl.lit(None, pl.String),
    )


def _declarations(texts: pl.Series) -> pl.DataFrame:
    fields = texts.str.extract_groups(_DEPENDENCY_FIELDS).struct.unnest()
    distinct, places = dictionary_of(fields["features"])
    return fields.with_columns(
        pl.col("optional", "default_features") == "true",
        features=pl.select(_texts(pl.lit(distinct))).to_series().gather(places),
        target=pl.col("target").str.replace_all('\\"', '"', literal=True),
        registry=pl.lit(None, pl.String),
        extra=pl.lit(None, pl.String),
    )


def _features(texts: pl.Series, pairs: pl.Series) -> pl.DataFrame:
    """Returns a row for each feature in some distinct pairs of a `features` and a `features2` table.

    `texts` holds fragments of index lines, among them the JSON of those tables. The low 32 bits of a pair are the index
    in `texts` of its `features`. The high bits are one more than the index of its `features2`, or 0 if it has none.
    """
    pair, entry = pl.col("pair"), pl.col("entry")
    numbered = pl.DataFrame({"feature_tables": pl.int_range(len(pairs), dtype=pl.Int32, eager=True), "pair": pairs})
    tables = pl.concat(
        [
            numbered.with_columns(from_features2=False, piece=pair % 2**32),
            numbered.filter(pair >= 2**32).with_columns(from_features2=True, piece=pair // 2**32 - 1),
        ]
    ).sort("feature_tables", maintain_order=True)
    declared = (
        tables.select("feature_tables", "from_features2", entry=texts.gather(tables["piece"]))
        .filter(entry != "{")
        .with_columns(entry.str.strip_suffix("]").str.split("]"))
        .explode("entry")
    )
    distinct, places = dictionary_of(declared["entry"])
    # An entry begins with a brace or a comma, and then a quote.
    fields = (
        distinct.to_frame("entry")
        .select(entry.str.slice(2).str.split_exact('":[', 1).struct.unnest())
        .select(feature="field_0", enables=_texts(pl.col("field_1")))
    )
    return declared.drop("entry").hstack(fields[places])


def _texts(inside_brackets: pl.Expr) -> pl.Expr:
    return inside_brackets.str.extract_all('"[^"]*"').list.eval(pl.element().str.strip_chars('"'))
