"""How one file's bytes become records and rejects."""

import codecs
import json
import tracemalloc

import pytest

from cratehouse.parsing.record import meaning
from support import dep, line, lines, release, scan

A = release("a", "1.0.0", dep("b", target='cfg(os = "é")'), pubtime="2025-01-31T12:00:00Z")
B = release("b", features={"std": []})
CLEAN = lines(A, B)


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


SAME = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "mark": codecs.BOM_UTF8 + CLEAN,
    "two marked files joined": codecs.BOM_UTF8 + lines(A) + codecs.BOM_UTF8 + lines(B),
    "utf-16-le": codecs.BOM_UTF16_LE + CLEAN.decode().encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.decode().encode("utf-16-be"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\n\t\n"),
    "no final newline": CLEAN.rstrip(),
    "no newline at all": CLEAN.replace(b"\n", b""),
    "keys reversed": lines(backwards(A), backwards(B)),
    "spaces and escapes": f"{json.dumps(A)}\n{json.dumps(B)}".encode(),
    "indented": f"{json.dumps(A, indent=2)}\n{json.dumps(B, indent=4)}".encode(),
    "array": line([A, B]).encode(),
    "indented array": json.dumps([A, B], indent=2).replace("\n", "\r\n").encode(),
    "array of lines": f"[\n{line(A)},\n{line(B)}\n]\n".encode(),
    "offset": CLEAN.replace(b"12:00:00Z", b"17:30:00+05:30"),
    "offset across midnight": CLEAN.replace(b"01-31T12:00:00Z", b"02-01T01:00:00+13:00"),
    "fraction": CLEAN.replace(b"00Z", b"00.987654321Z"),
}


@pytest.mark.parametrize("spelling", SAME)
def test_spellings_of_the_same_records(spelling):
    records, rejects = scan(SAME[spelling])
    assert rejects.rows() == []
    assert list(map(meaning, records["record"])) == [meaning(line(A)), meaning(line(B))]


def altered(**fields):
    return line(release("x") | fields).encode()


def with_raw(member):
    return altered()[:-1] + b"," + member + b"}"


BROKEN = {
    "cut in a string": (altered()[:40], "not valid JSON"),
    "cut before a value": (b'{"name":"x","vers":"1.0.0","deps":[', "not valid JSON"),
    "trailing comma": (altered()[:-1] + b",}", "not valid JSON"),
    "trailing text": (altered() + b" x", "not valid JSON"),
    "merge marker": (b"<<<<<<< HEAD", "not valid JSON"),
    "nul": (b"\0\0\0", "not valid JSON"),
    "nan": (with_raw(b'"x":NaN'), "not valid JSON"),
    "endless exponent": (with_raw(b'"x":1e99999999999999999999999'), "not valid JSON"),
    "endless digits": (with_raw(b'"x":' + b"9" * 5000), "not valid JSON"),
    "latin-1": (altered(links="é").decode().encode("latin-1"), "not valid UTF-8"),
    "half a surrogate pair": (with_raw(b'"x":"\\ud800"'), "surrogate"),
    "half a pair in a key": (with_raw(b'"\\ud800":1'), "surrogate"),
    "a number": (b"17", "not a JSON object"),
    "null": (b"null", "not a JSON object"),
    "no name": (b'{"vers":"1.0.0"}', "`name`"),
    "no vers": (b'{"name":"x"}', "`vers`"),
    "empty name": (altered(name=""), "$.name"),
    "null name": (altered(name=None), "$.name"),
    "numeric vers": (b'{"name":"x","vers":1.10}', "$.vers"),
    "yanked yes": (altered(yanked="yes"), "$.yanked"),
    "yanked 1": (altered(yanked=1), "$.yanked"),
    "fractional v": (altered(v=1.5), "$.v"),
    "v as text": (altered(v="2"), "$.v"),
    "deps as object": (altered(deps={}), "$.deps"),
    "null dependency": (altered(deps=[None]), "$.deps[0]"),
    "numeric req": (altered(deps=[dep("a", 1)]), "$.deps[0].req"),
    "feature as text": (altered(features={"a": "b"}), "$.features"),
    "null feature value": (altered(features={"a": [None]}), "$.features"),
    "numeric crate_file": (altered(crate_file=1), "crate_file"),
    "no such day": (altered(pubtime="2025-02-29T00:00:00Z"), "pubtime"),
    "local date": (altered(pubtime="01/02/2025"), "pubtime"),
    "repeated key": (with_raw(b'"yanked":true'), "`yanked` appears twice"),
    "65 levels": (with_raw(b'"x":' + b"[" * 64 + b"]" * 64), "nested deeper than 64"),
    "a million levels": (with_raw(b'"x":' + b"[" * 10**6), "nested deeper than 64"),
}


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_line_is_one_reject_and_its_neighbours_load(fault, place):
    text, reason = BROKEN[fault]
    content = CLEAN.splitlines()
    content.insert(place, text)
    records, rejects = scan(b"\n".join(content) + b"\n")
    assert records["crate"].to_list() == ["a", "b"]
    assert rejects.select("line", "raw").rows() == [(place + 1, text.decode(errors="backslashreplace"))]
    assert reason in rejects["reason"].item()


@pytest.mark.parametrize("damage", [b"\x00\xd8", b"\x41\xdc", b"\xff\xdb"])
def test_damage_in_utf_16_rejects_its_record_alone(damage):
    content = CLEAN.decode().encode("utf-16-le").replace(b"\xe9\0", damage)
    records, rejects = scan(codecs.BOM_UTF16_LE + content + b"{")
    assert (records["crate"].to_list(), rejects["line"].to_list()) == (["b"], [1, 3])


def test_a_replacement_character_that_was_written_is_kept():
    records, _ = scan(altered(links="\ufffd"))
    assert meaning(records["record"].item())["links"] == "\ufffd"


def test_64_levels_load():
    records, _ = scan(with_raw(b'"x":' + b"[" * 63 + b"]" * 63))
    assert len(records) == 1


INDENTED = json.dumps(release("x", "1.0.0", dep("a"), dep("b")), indent=2)


@pytest.mark.parametrize(
    "text",
    [
        f"{json.dumps(A, indent=2)}\n{INDENTED[:150]}\n{json.dumps(B, indent=2)}",
        json.dumps([A, release("x", "?", dep("a")), B], indent=2).replace('"?"', "?"),
        line([A, release("x", "?", dep("a"), dep("b")), B]).replace('"?"', "?"),
        line([A, 5, B]),
        line([None, A, B]),
        line([A, B])[:-1],
        f"{line(A)}\r{line(A)[:30]}\r{line(B)}\r",
    ],
    ids=["documents", "indented array", "array", "number", "null first", "unclosed", "cr"],
)
def test_a_broken_document_is_one_reject_and_its_neighbours_load(text):
    records, rejects = scan(text.encode())
    assert (records["crate"].to_list(), len(rejects)) == (["a", "b"], 1)


@pytest.mark.slow
def test_an_oversized_record_is_rejected_in_bounded_memory():
    content = lines(A) + with_raw(b'"x":"' + b"x" * (400 << 20) + b'"') + b"\n" + lines(B)
    tracemalloc.start()
    records, rejects = scan(content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert records.select("crate", "line").rows() == [("a", 1), ("b", 3)]
    assert rejects.select("line", "reason").rows() == [(2, "larger than 64 MiB")]
    assert len(rejects["raw"].item()) <= 1024
    assert peak < 300 << 20


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("config.json", b'{"dl": "https://example.invalid"}'),
        ("README.md", b"# An index"),
        ("README", b"[a link](x)"),
        ("LICENSE-MIT", b"Permission"),
        ("se/.DS_Store", b"\0\0\0\x01Bud1"),
        ("a-1.0.0.crate", b"\x1f\x8b cut short"),
        (".cargo/credentials.toml", b'[registry]\ntoken = "secret"'),
        ("downloads.csv", b"crate,version\n"),
        ("empty", b""),
        ("none.json", b"[]\n"),
    ],
)
def test_files_beside_an_index_are_passed_over(path, content):
    assert list(map(len, scan(content, path))) == [0, 0]


@pytest.mark.parametrize("path", ["re/ad/readme", "li/ce/license", "cr/ed/credentials"])
def test_crates_named_like_such_files_are_read(path):
    assert list(map(len, scan(b"damage\n" + lines(A), path))) == [1, 1]


def test_a_binary_file_is_one_reject():
    _, rejects = scan(b"\x89PNG\r\n\x1a\n\0\0" + bytes(range(256)) * 50, "picture.png")
    assert "binary" in rejects["reason"].item()
