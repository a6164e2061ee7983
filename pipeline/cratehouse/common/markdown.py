"""Makes a text safe to stand in Markdown that is posted, such as a pull request or a chat message."""

import re

from cratehouse.common.terminal import printable

# A colon can start an emoji or be part of a link, but not between two digits, as in a time.
_MARK = re.compile(r"[\\`*_\[\]<>|~&#!$]|(?<!\d):|:(?!\d)")
# The start of a mention, such as `@everyone`, Slack's `<!channel>` or Google Chat's `<users/all>`. The `@` before a
# version, as in `cargo update -p time@0.1.45`, must stay as it is to be copied. Discord's ids have at least 17 digits.
_MENTION = re.compile(r"@(?!\d{1,9}\.\d)|<(?=!|users/|at[ >])")


def escaped(text: str) -> str:
    """Returns Markdown that shows `text` as it is, on one line, and notifies nobody."""
    return without_mentions(_MARK.sub(r"\\\g<0>", printable(text)))


def without_mentions(text: str) -> str:
    """Breaks each mention, such as `@everyone`, with a zero-width space. The text looks the same."""
    return _MENTION.sub("\\g<0>\u200b", text)
