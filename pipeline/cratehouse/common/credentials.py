"""Keeps the password of a URL out of manifests, logs and Prefect's database.

A URL is stripped where it enters. What was stripped stays in the environment, which scheduled runs inherit.
"""

import json
import os
import re

_VARIABLE = "CRATEHOUSE_URL_CREDENTIALS"
# Over HTTP a user name alone is often a token. Elsewhere, as in ssh://git@host, it is no secret.
# The last branch is a password with an unescaped slash, which shows in that no port number follows the colon.
_USERINFO = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@|(?<=://)[^/\s:\[]+:(?!\d*/)\S*@", re.IGNORECASE
)


def redact(text: str) -> str:
    return _USERINFO.sub("", text)


def hide(url: str) -> str:
    public = redact(url)
    if public != url:
        os.environ[_VARIABLE] = json.dumps(_hidden() | {public: url})
    return public


def reveal(public: str) -> str:
    return _hidden().get(public, public)


def _hidden() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))
