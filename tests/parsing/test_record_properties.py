import json
from datetime import datetime
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cratehouse.parsing import canonical, features, pieces, scanner, splitter
from cratehouse.parsing.parsed import parse_strictly
from cratehouse.parsing.record import meaning
from cratehouse.parsing.releases import take_apart
from support import dep, line, release, scan

pytestmark = pytest.mark.slow

# The marks at which the fast path cuts a line.
MARKS = [",", ":", "vers", "deps", "yanked", "features2", "links", "v", "true", "null", "a", "/", " "]
ESCAPED = ['"', "\\", "[", "]", "{", "}", "\n", "é", "\u2028", "\ufeff", "🦀", "\0", '","vers":"', "}\n{"]


def records_of(pieces):
    text, name = (st.lists(st.sampled_from(pieces), min_size=least, max_size=3).map("".join) for least in (0, 1))
    texts = st.lists(text, max_size=2)
    table = st.dictionaries(text, texts, max_size=2)
    target = st.none() | st.lists(st.sampled_from([*pieces, '"', '","kind":"']), max_size=3).map("".join)
    time = st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)).map(
        lambda time: time.isoformat(timespec="seconds") + "Z"
    )

    def ordered(optional, /, **fields):
        chosen = st.fixed_dictionaries(
            {key: each for key, each in fields.items() if key not in optional},
            optional={key: fields[key] for key in optional},
        )
        return chosen.map(lambda value: {key: value[key] for key in fields if key in value})

    flag = st.booleans()
    dependency = ordered(
        ["package"],
        name=name,
        req=text,
        features=texts,
        optional=flag,
        default_features=flag,
        target=target,
        kind=text,
        package=name,
    )
    return ordered(
        ["features2", "links", "rust_version", "pubtime", "v"],
        name=name,
        vers=text,
        deps=st.lists(dependency, max_size=2),
        cksum=text,
        features=table,
        features2=table,
        yanked=flag,
        links=text,
        rust_version=text,
        pubtime=time,
        v=st.integers(0, 9),
    )


RECORDS = st.lists(records_of(MARKS) | records_of(MARKS + ESCAPED), min_size=1, max_size=6)


def in_full(parsed):
    """The rows that the numbers stand for."""
    declared = parsed.releases.select("release", "feature_tables").join(
        parsed.features, on="feature_tables", maintain_order="left_right"
    )
    return [
        parsed.releases.drop("feature_tables").to_dicts(),
        parsed.dependencies.drop("declaration").hstack(parsed.declarations[parsed.dependencies["declaration"]]).rows(),
        features.merge_tables(declared.drop("feature_tables")).to_dicts(),
    ]


def assert_paths_agree(texts):
    lines, distinct = canonical.prove_lines(pl.Series(texts))
    proven = lines.with_row_index("release").filter("canonical")
    names = [(value["name"], value["vers"]) for value in map(json.loads, proven["record"])]
    assert proven.select(canonical.identify(pl.col("record"))).rows() == names
    assert in_full(canonical.parse(proven, distinct)) == in_full(parse_strictly(proven))
    return len(proven)


@given(st.lists(st.lists(st.sampled_from([*'{}[],"a \0|~é🦀', '{"name":"a"', "},{"])).map("".join)), st.integers(1, 9))
def test_any_lines_are_cut_into_pieces_that_give_them_back(texts, slice_size):
    content = "".join(f"{text}\n" for text in texts).encode()
    with patch.object(pieces, "SLICE_SIZE", slice_size):
        distinct, numbers, line_ends = pieces.cut(content)
    # This checks that every offset lies within its buffer, and that no character was cut in two.
    distinct.to_arrow().validate(full=True)
    assert ["".join(distinct[number] for number in some) for some in numbers.to_list()] == texts
    assert pieces.joined(distinct.to_arrow(), numbers).to_list() == texts
    assert pieces.lines_of(content, line_ends).to_list() == texts
    assert distinct.is_unique().all()


ALIASES = st.sampled_from("ab")
ALIKE = st.tuples(
    st.lists(st.builds(dep, ALIASES, st.sampled_from(["1", "2", "x y"]), optional=st.booleans()), max_size=2),
    st.sampled_from([{}, {"f": ["a"]}, {"f": ["dep:a"]}, {"a": ["b/c"]}]),
    st.sampled_from([{}, {"features2": {"f": ["b?/c"]}}, {"unknown": 1}]),
)


@settings(max_examples=25)
@given(st.lists(ALIKE, min_size=2, max_size=8))
def test_a_release_has_the_same_rows_whichever_others_it_shares_them_with(drawn):
    def rows_of(records):
        releases = take_apart(records)
        tables = [releases.table(rows).to_pylist() for rows in releases[1:]]
        return [releases.versions["invalid_reason"].to_list(), *tables]

    made = [release("c", f"1.0.{n}", *deps, features=table, **more) for n, (deps, table, more) in enumerate(drawn)]
    records, _ = scan("\n".join(map(line, made)).encode())
    alone = [rows_of(records[n]) for n in range(len(made))]
    assert rows_of(records) == [[row for rows in table for row in rows] for table in zip(*alone, strict=True)]


@given(st.lists(records_of(MARKS), min_size=1, max_size=3), st.lists(records_of(MARKS + ESCAPED), max_size=3))
def test_the_fast_path_agrees_with_the_strict_one(plain, escaped):
    # Only lines that take the fast path are compared, so the plain ones must all take it.
    assert assert_paths_agree(list(map(line, plain))) == len(plain)
    assert assert_paths_agree(list(map(line, escaped + plain))) >= len(plain)


@settings(max_examples=25)
@given(records_of(MARKS))
def test_what_passes_for_canonical_after_any_slip_is_still_read_right(record):
    text = line(record)
    slips = [text[:at] + put + text[at + 1 :] for at in range(len(text)) for put in ("", *'",:[]{}\\x', text[at] * 2)]
    assert assert_paths_agree([text]) == 1
    assert_paths_agree(slips)


def test_the_fast_path_knows_the_calendar():
    days = [
        f"{year}-{month:02}-{day:02}" for year in (2000, 2023, 2024, 2100) for month in range(14) for day in range(33)
    ]
    start = '{"name":"a","vers":"1","deps":[],"cksum":"","features":{},"yanked":false,"pubtime":"'
    assert assert_paths_agree([f'{start}{day}T23:59:59Z"}}' for day in days]) == 2 * 366 + 2 * 365


@given(RECORDS, st.data())
def test_any_layout_gives_the_same_records_wherever_blocks_end(records, data):
    style = st.fixed_dictionaries({"indent": st.sampled_from([None, 1, "\t"]), "sort_keys": st.booleans()})
    texts = [
        data.draw(st.just(line(each)) | style.map(lambda how, each=each: json.dumps(each, **how))) for each in records
    ]
    opening, between, closing = data.draw(st.sampled_from([("", "\n", "\n"), ("", "\n\n", ""), ("[", ",\n", "]")]))
    text = (opening + between.join(texts) + closing).replace("\n", data.draw(st.sampled_from(["\n", "\r\n"])))
    found, rejects = scan_in_blocks(text.encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))), data)
    starts = [1 + "".join(each + between for each in texts[:place]).count("\n") for place in range(len(texts))]
    assert rejects.rows() == []
    assert list(map(meaning, found["record"])) == [meaning(line(each)) for each in records]
    assert found["line"].to_list() == starts


@given(RECORDS, st.data())
def test_a_cut_line_never_harms_another_wherever_blocks_end(records, data):
    whole = [line(each).encode() for each in records]
    texts = [
        data.draw(st.just(text) | st.integers(2, len(text) - 1).map(lambda at, text=text: text[:at])) for text in whole
    ]
    found, rejects = scan_in_blocks(b"\n".join(texts), data)
    intact = [(number, text.decode()) for number, text in enumerate(texts, 1) if text == whole[number - 1]]
    assert found.select("line", "record").rows() == intact
    assert rejects["line"].to_list() == [number for number, text in enumerate(texts, 1) if text != whole[number - 1]]


@given(st.lists(st.sampled_from([*(bytes([byte]) for byte in b'{}[]",:\n\r \\1\xff\0'), b'{"name":"a","vers":"1"}'])))
def test_noise_is_accounted_for(pieces):
    content = b"x\n" + b"".join(pieces)
    found, rejects = scan(content)
    assert len(found) <= content.count(b"name")
    assert 1 == rejects["line"].min() <= rejects["line"].max() <= len(content.splitlines()) + 1


def scan_in_blocks(content, data):
    size = data.draw(st.integers(8, 600))
    with (
        patch.multiple(scanner, BLOCK_SIZE=size, BATCH_SIZE=data.draw(st.integers(300, 5000))),
        patch.object(splitter, "FIRST_WINDOW", data.draw(st.sampled_from([64, 1 << 14]))),
    ):
        return scan(content)
