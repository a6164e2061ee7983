import pytest

from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("https://me:pw@host/index", "https://host/index"),
        ("sparse+https://token@host:8443/index/", "sparse+https://host:8443/index/"),
        ("HTTPS://token@host/index", "HTTPS://host/index"),
        ("https://me:p@w@host/index", "https://host/index"),
        ("https://me:p/w@host/index", "https://host/index"),
        ("ssh://me:pw@host/index", "ssh://host/index"),
        ("https://host/dump?token=abc", "https://host/dump?***"),
        ("https://me:pw@host/dump?raw=true&X-Amz-Signature=a%2Fb.", "https://host/dump?***"),
        ("sparse+https://host/index/?abc", "sparse+https://host/index/?***"),
        ("https://host/dump?raw=true&dl=1", None),
        ("git+https://host/crate?branch=main#0123", None),
        ("/srv/what?.tar", None),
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


def test_a_message_loses_the_queries_of_its_urls():
    message = "fatal: unable to access 'https://host/a?k=s3cret/': see https://host/b?***: or https://host/c?k=s3cret."
    assert credentials.redact(message) == (
        "fatal: unable to access 'https://host/a?***': see https://host/b?***: or https://host/c?***."
    )


def test_a_url_is_never_fetched_without_its_query(monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_URL_CREDENTIALS", "{}")
    with pytest.raises(CratehouseError, match="Give the whole URL again"):
        credentials.reveal(credentials.hide("https://host/dump?***"))
