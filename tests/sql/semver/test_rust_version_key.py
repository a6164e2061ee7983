import pytest


def test_keys_sort_by_number(sample):
    ordered = ["1", "1.9", "1.9.1", "1.70", "1.70.1", "1.100", "2", "18446744073709551615"]
    query = "SELECT text FROM unnest(?) AS given(text) ORDER BY rust_version_key(text)"
    assert sample.column(query, [sorted(ordered)]) == ordered


def test_a_missing_number_is_zero(sample):
    assert sample.value("SELECT rust_version_key(' 1.70') = rust_version_key('1.70.0')")


@pytest.mark.parametrize("text", [None, "", "1.", "^1.70", "1.070", "1.2.3.4", "1.70.0-beta", "1.18446744073709551616"])
def test_what_cargo_refuses_has_no_key(sample, text):
    assert sample.value("SELECT rust_version_key(?)", [text]) is None
