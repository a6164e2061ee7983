"""Cargo's grammar for a dependency's `target`: a platform's name, or a `cfg(...)` expression."""

import re
from functools import lru_cache

_IDENTIFIER = r"(?:r#)?[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = re.compile(rf' *(?:(?P<text>"[^"]*")|(?P<word>{_IDENTIFIER})|(?P<mark>[(),=])|(?P<other>[^ ]))', re.DOTALL)
# Tokens are spelled as letters: `w` a word, `t` a text, `l` all or any, `n` not, and `e` a whole expression.
_OPERATORS = {"all": "l", "any": "l", "not": "n"}
_INNERMOST = re.compile(r"w=t|w(?!=)|n\(e\)|l\((?:e(?:,e)*,?)?\)")


@lru_cache(maxsize=1 << 14)
def is_valid_target(target: str) -> bool:
    if not (target.startswith("cfg(") and target.endswith(")")):
        return all(character.isalnum() or character in "_-." for character in target)
    shape = "".join(map(_letter, _TOKEN.finditer(target[4:-1])))
    while (reduced := _INNERMOST.sub("e", shape)) != shape:
        shape = reduced
    return shape == "e"


def _letter(token: re.Match[str]) -> str:
    if token["word"]:
        return _OPERATORS.get(token["word"], "w")
    return "t" if token["text"] else token["mark"] or "?"
