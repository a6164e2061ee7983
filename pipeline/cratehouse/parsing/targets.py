"""Cargo's grammar for a dependency's `target`: a platform's name, or a `cfg(...)` expression."""

import re
from collections.abc import Callable, Container
from functools import lru_cache

# A name such as `unix`, or a pair such as `target_os="linux"`, spelled as `rustc --print cfg` does.
CfgValues = Container[str]

_WORD = r"[A-Za-z_][A-Za-z0-9_]*"
_OPERAND = re.compile(
    rf"""[ ]*(?:
        (?P<operator>all|any|not)[ ]*\(
        | (?!(?:all|any|not)(?![A-Za-z0-9_])) (?:r\#)?(?P<name>{_WORD}) (?:[ ]*=[ ]*(?P<text>"[^"]*"))?
    )""",
    re.VERBOSE,
)
_CLOSE = re.compile(r" *\)")
_COMMA = re.compile(r" *,")
_OPERATORS: dict[str, Callable[[list[bool]], bool]] = {"all": all, "any": any, "not": lambda values: not values[0]}


@lru_cache(maxsize=1 << 14)
def is_valid_target(target: str) -> bool:
    if (expression := cfg_expression(target)) is None:
        return all(character.isalnum() or character in "_-." for character in target)
    return evaluate(expression, ()) is not None


def cfg_expression(target: str) -> str | None:
    """Returns what stands inside `cfg(...)`, or None if the target is a platform's name."""
    return target[4:-1] if target.startswith("cfg(") and target.endswith(")") else None


def evaluate(expression: str, values: CfgValues) -> bool | None:
    """Whether a `cfg` expression holds on a platform with these values. It is None if Cargo cannot parse it."""
    # The open operators, each with its operands so far. A loop reads any depth, which recursion would not.
    stack: list[tuple[str, list[bool]]] = [("", [])]
    place, needs_operand = 0, True
    while needs_operand or len(stack) > 1:
        operator, operands = stack[-1]
        takes_list = operator in ("all", "any")
        if (takes_list or not needs_operand) and (token := _CLOSE.match(expression, place)):
            stack.pop()
            stack[-1][1].append(_OPERATORS[operator](operands))
            needs_operand = False
        elif not needs_operand and takes_list and (token := _COMMA.match(expression, place)):
            needs_operand = True
        elif needs_operand and (token := _OPERAND.match(expression, place)):
            if token["operator"]:
                stack.append((token["operator"], []))
            else:
                operands.append(_holds(token["name"], token["text"], values))
                needs_operand = False
        else:
            return None
        place = token.end()
    return None if expression[place:].strip(" ") else stack[0][1][0]


def _holds(name: str, text: str | None, values: CfgValues) -> bool:
    if text:
        return f"{name}={text}" in values
    return name == "true" or name in values
