import pytest

from cratehouse.common import credentials


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("https://me:pw@host/index", "https://host/index"),
        ("sparse+https://token@host:8443/index/", "sparse+https://host:8443/index/"),
        ("HTTPS://token@host/index", "HTTPS://host/index"),
        ("https://me:p@w@host/index", "https://host/index"),
        ("https://me:p/w@host/index", "https://host/index"),
        ("ssh://me:pw@host/index", "ssh://host/index"),
        ("ssh://git@host/index", None),
        ("git@host:index.git", None),
        ("https://host:8443/@scope/index", None),
        ("https://[::1]:8443/@scope/index", None),
        ("file:///srv/a:b@c", None),
    ],
)
def test_a_password_is_hidden_and_can_be_had_back(given, public, monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_URL_CREDENTIALS", "{}")
    assert credentials.hide(given) == (public or given)
    assert credentials.reveal(public or given) == given
