from datetime import UTC, datetime, timedelta

import pytest

from cratehouse import CratehouseError, connect
from cratehouse.common.durations import parse_duration
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.layout import DataFolder
from support import release


def test_keep_holds_the_last_snapshot_of_each_day_and_is_remembered(warehouse, time_machine):
    def kept():
        return [int(each.name[:6]) for each in snapshots.retained(DataFolder(warehouse.data))]

    for number, hours in enumerate([0, 72, 73, 120, 121, 122, 123], 1):
        time_machine.move_to(datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=hours))
        warehouse.load(release("a", f"1.0.{number}"), keep="4d" if number == 1 else None)
    assert kept() == [3, 5, 6, 7]
    with connect(warehouse.data, snapshot="3") as db:
        assert db.execute("SELECT version FROM versions").fetchall() == [("1.0.3",)]
    warehouse.build(forget=["keep"])
    assert kept() == [6, 7, 8]


def test_durations():
    hours = [parse_duration(text) / timedelta(hours=1) for text in ("90m", "12h", "1 day", "2w", "1800s")]
    assert hours == [1.5, 12, 24, 336, 0.5]
    for text in ("", "7", "1month", "1M", "-1d", "1.5h", "99999999999d"):
        with pytest.raises(CratehouseError, match="is not a duration"):
            parse_duration(text)
