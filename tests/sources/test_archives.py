import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pyarrow as pa
import pytest

from cratehouse.common.errors import CratehouseError
from support import SAMPLE, lines, release, scan, write_files

FILES = {
    "index/1/a": lines(release("a", cksum=random.Random(1).randbytes(2000).hex())),
    "index/" + "long/" * 30 + "b": lines(release("b")),
    "index/.git/HEAD": b"ref: refs/heads/master",
    "index/b-1.0.0.crate": gzip.compress(b"a package"),
    "__MACOSX/index/._a": b"\0\5\x16\7",
}


def tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "../outside"
        archive.addfile(link)
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


PLAIN = b"".join(list(FILES.values())[:2])
ARCHIVES = {
    "tar": tar(FILES).rstrip(b"\0") + bytes(1536),
    "tar.gz": gzip.compress(tar(FILES)),
    "tar.zst": zstd(tar(FILES)),
    "tar.xz": lzma.compress(tar(FILES)),
    "tar.bz2": bz2.compress(tar(FILES), compresslevel=1),
    "zip": zipped(FILES),
    "windows zip": zipped({name.replace("/", "\\"): content for name, content in FILES.items()}),
    "gz": gzip.compress(PLAIN),
    "zst": zstd(PLAIN),
    "two gz members": gzip.compress(PLAIN[:99]) + gzip.compress(PLAIN[99:]),
    "two zst frames": zstd(PLAIN[:99]) + zstd(PLAIN[99:]),
    "tar.gz in zip": zipped({"inner": gzip.compress(tar(FILES))}),
    "zip in tar.gz": gzip.compress(tar({"inner": zipped(FILES)})),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_each_kind_is_known_by_its_content(kind):
    records, rejects = scan(ARCHIVES[kind], "download")
    assert (records["crate"].to_list(), rejects.rows()) == (["a", "b"], [])


@pytest.mark.parametrize("kind", ARCHIVES)
def test_a_truncated_archive_is_an_error(kind):
    whole = ARCHIVES[kind]
    # A plain tar is whole from the first block of its end marker on.
    end = len(whole) - 1536 if kind == "tar" else len(whole) - 1
    for length in {*range(512, end, 256), end}:
        with pytest.raises(CratehouseError, match=r"download.* is truncated or damaged"):
            scan(whole[:length], "download")


@pytest.mark.parametrize("kind", ["tar.gz", "tar.xz", "zip", "gz"])
def test_a_flipped_bit_is_an_error(kind):
    damaged = bytearray(ARCHIVES[kind])
    damaged[1000] ^= 4
    with pytest.raises(CratehouseError, match="truncated or damaged"):
        scan(bytes(damaged))


def test_a_zip_file_that_cannot_be_read_in_place_is_not_called_damaged():
    with pytest.raises(CratehouseError, match=r"cannot be read from inside another archive\. Take it out"):
        scan(gzip.compress(zipped(FILES)))


def test_a_damaged_header_is_not_taken_for_the_end():
    whole = tar({"a": lines(release("a")), "b": lines(release("b"))})
    with pytest.raises(CratehouseError, match="truncated or damaged: bad checksum"):
        scan(whole[:1024] + b"c" + whole[1025:])


def test_the_reject_of_an_archive_nested_too_deep_names_the_limit():
    deepest = gzip.compress(tar({"inner": gzip.compress(tar({"a": PLAIN}))}))
    assert list(map(len, scan(deepest))) == [2, 0]
    records, rejects = scan(tar({"deep": deepest, "shallow": lines(release("c"))}), "outer")
    assert records["crate"].to_list() == ["c"]
    assert rejects.select("path", "reason").rows() == [
        ("outer/deep/inner", "packed in more than 4 layers of archives and compression")
    ]


def test_a_large_member_streams_and_is_known_when_cut():
    whole = tar({"big": lines(release("a")) * 100_000, "small": lines(release("b"))})
    records, _ = scan(zstd(whole))
    assert (len(records), records["line"].max()) == (100_001, 100_000)
    with pytest.raises(CratehouseError, match="truncated or damaged"):
        scan(whole[: 9 << 20])


def test_an_archive_builds_what_its_folder_builds(sample, warehouse, tmp_path):
    files = {str(path.relative_to(SAMPLE)): path.read_bytes() for path in SAMPLE.rglob("*") if path.is_file()}
    write_files(tmp_path, {"index.tar.zst": zstd(tar(dict(sorted(files.items(), reverse=True))))})
    assert warehouse.build(tmp_path / "index.tar.zst").tables() == sample.tables()
