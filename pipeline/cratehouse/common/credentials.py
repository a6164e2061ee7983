"""Keeps the password and the query of a URL out of manifests, logs and Prefect's database.

A URL is stripped where it enters. What was stripped stays in the environment, which scheduled runs inherit.
"""

import json
import os
import re

from cratehouse.common.errors import CratehouseError

_VARIABLE = "CRATEHOUSE_URL_CREDENTIALS"
# Over HTTP a user name alone is often a token. Elsewhere, as in ssh://git@host, it is no secret.
# The last branch is a password with an unescaped slash, which shows in that no port number follows the colon.
_USERINFO = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@|(?<=://)[^/\s:\[]+:(?!\d*/)\S*@", re.IGNORECASE
)
_QUERY = re.compile(r"""(https?://[^\s?#]*)\?([^\s#]*[^\s#'":,.)])""", re.IGNORECASE)
# Any parameter may be a token, except a switch such as `raw=true`, and those by which Cargo names a git revision.
_HARMLESS_PARAMETER = re.compile(r"[\w-]+=(?:0|1|true|false)|(?:branch|tag|rev)=.*")
_HIDDEN_QUERY = "?***"


def redact(text: str) -> str:
    return _QUERY.sub(lambda url: _without_query(url[1], url[2]), _USERINFO.sub("", text))


def hide(url: str) -> str:
    address, _, query = _USERINFO.sub("", url).partition("?")
    public = _without_query(address, query) if query and "://" in address else redact(url)
    if public != url:
        os.environ[_VARIABLE] = json.dumps(_hidden() | {public: url})
    return public


def reveal(public: str) -> str:
    # Without its query, the address might give another file.
    if public.endswith(_HIDDEN_QUERY) and public not in _hidden():
        raise CratehouseError(f"The query of {public} is not stored, as it may hold a token. Give the whole URL again.")
    return _hidden().get(public, public)


def _without_query(address: str, query: str) -> str:
    harmless = all(map(_HARMLESS_PARAMETER.fullmatch, query.split("&")))
    return f"{address}?{query}" if harmless else address + _HIDDEN_QUERY


def _hidden() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))
