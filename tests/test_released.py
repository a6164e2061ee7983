"""What was released keeps working: nothing in a release's listing may go or change."""

import pytest

from released import LISTINGS, public_interface

RELEASED = [fact for listing in LISTINGS.glob("*.txt") for fact in listing.read_text().splitlines()]


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return set(public_interface(tmp_path_factory.mktemp("released")))


def test_every_released_fact_still_holds(today):
    assert RELEASED
    assert [fact for fact in RELEASED if fact not in today] == []


def test_no_new_column_makes_a_released_join_ambiguous(today):
    """A query that joins two released tables may name a column of only one of them without its table."""

    def columns(facts):
        return {(words[1], words[4]) for words in map(str.split, facts) if words[0] == "table"}

    before = columns(RELEASED)
    tables, names = ({each[place] for each in before} for place in (0, 1))
    assert [(table, name) for table, name in columns(today) - before if table in tables and name in names] == []
