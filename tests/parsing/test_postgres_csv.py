import io
from datetime import datetime

import pytest

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.postgres_csv import Column, read_csv

GOOD = b'id,text\n1,"a\n""\n,1\n"\n2,""\n3,\n4,""""\n'


def read(content, size=1 << 20):
    columns = {"id": Column("whole number"), "text": Column("text", nullable=True)}
    return [row for batch in read_csv("a.csv", io.BytesIO(content), columns, size) for row in batch.rows()]


@pytest.mark.parametrize("size", [*range(14, 22), 1000])
def test_blocks_may_end_anywhere(size):
    assert read(GOOD + b"5,last", size) == [(1, 'a\n"\n,1\n'), (2, ""), (3, None), (4, '"'), (5, "last")]
    for bad, cause in {
        b"b,a\n": "`id`.*invalid value 'b'",
        b",a\n": "`id` is empty",
        b"5,a,6\n": "Expected 2 columns, got 3",
        b"5,\xff\n": "`text`.*invalid UTF8",
        b'5,"a\n6,b\n': "a quoted field is never closed",
    }.items():
        with pytest.raises(CratehouseError, match=f"a.csv, record 5 after the header: {cause}"):
            read(GOOD + bad, size)


@pytest.mark.parametrize("size", range(11, 20))
def test_a_crlf_between_two_blocks_is_kept(size):
    assert read(b'id,text\r\n1,abcd\r\n2,"a\r\nb"\r\n3,x\r\n', size) == [(1, "abcd"), (2, "a\r\nb"), (3, "x")]


def test_lines_that_end_in_cr_are_not_taken_for_one_header():
    with pytest.raises(CratehouseError, match="CR alone"):
        read(b"id,text\r1,a\r")


def test_a_header_alone_is_no_rows():
    assert read(b"id,text\n") == []


def test_an_endless_record_is_not_held_in_memory():
    with pytest.raises(CratehouseError, match="record 5 after the header: it does not end within 1 MiB"):
        read(GOOD + b'5,"' + b"a,1\n" * (1 << 20))


def test_an_offset_is_taken_to_utc():
    content = b"at\n2020-01-01 02:00:00+02\n2020-01-01 05:30:00.0+05:30\n2019-12-31 23:00:00-01\n2020-01-01 00:00:00\n"
    [batch] = read_csv("a.csv", io.BytesIO(content), {"at": Column("timestamp")}, 1000)
    assert batch["at"].to_list() == [datetime(2020, 1, 1)] * 4
