"""What was released keeps working: nothing in a release's listing may go or change."""

from released import LISTINGS, public_interface


def test_every_released_fact_still_holds(tmp_path):
    today = set(public_interface(tmp_path))
    released = [fact for listing in LISTINGS.glob("*.txt") for fact in listing.read_text().splitlines()]
    assert released
    assert [fact for fact in released if fact not in today] == []
