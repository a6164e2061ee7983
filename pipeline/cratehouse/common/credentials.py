"""Keeps the password and the query of a URL out of manifests, logs and Prefect's database.

A URL loses its secrets as soon as we are given it. The whole URL is kept in an environment variable, where the code
that fetches it can look it up, also in a scheduled run.
"""

import json
import os
import re

from cratehouse.common.errors import CratehouseError

_VARIABLE = "CRATEHOUSE_URL_CREDENTIALS"
# Over HTTP a user name alone is often a token. Elsewhere, as in ssh://git@host, it is no secret.
# The last branch matches a password with an unescaped slash. It differs from `host:port/` in that it is no number.
_USERINFO = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@|(?<=://)[^/\s:\[]+:(?!\d*/)\S*@", re.IGNORECASE
)
# In the URL of a bucket, DuckDB takes keys as parameters, but a `?` alone is a glob.
_QUERY = re.compile(r"""((?:https?://|://(?=[^\s?#]*\?\w+=))[^\s?#]*)\?([^\s#]*[^\s#'":,.)])""", re.IGNORECASE)
# Any parameter may be a token, except a switch such as `raw=true`, and those by which Cargo names a git revision.
_HARMLESS_PARAMETER = re.compile(r"[\w-]+=(?:0|1|true|false)|(?:branch|tag|rev)=.*")
_HIDDEN_QUERY = "?***"


def redact(text: str) -> str:
    """Returns a message without the passwords and secret queries of the URLs in it."""
    return _QUERY.sub(lambda url: _without_query(url[1], url[2]), _USERINFO.sub("", text))


def hide(url: str) -> str:
    """Returns a URL without its password and secret query, and keeps the whole URL for `reveal`."""
    address, _, query = _USERINFO.sub("", url).partition("?")
    public = _without_query(address, query) if query and "://" in address else redact(url)
    if public != url:
        os.environ[_VARIABLE] = json.dumps(_hidden() | {public: url})
    return public


def reveal(public: str) -> str:
    """Returns the whole URL for one that `hide` returned. Any other text is returned as it is."""
    # Without its query, the address might give another file.
    if public.endswith(_HIDDEN_QUERY) and public not in _hidden():
        raise CratehouseError(f"The query of {public} is not stored, as it may hold a token. Give the whole URL again.")
    return _hidden().get(public, public)


def _without_query(address: str, query: str) -> str:
    """Joins an address and its query, with `***` in place of a query that may hold a token."""
    harmless = all(map(_HARMLESS_PARAMETER.fullmatch, query.split("&")))
    return f"{address}?{query}" if harmless else address + _HIDDEN_QUERY


def _hidden() -> dict[str, str]:
    """Maps each URL that `hide` returned to the whole URL."""
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))
