"""Where people read about an advisory. The address is made from its id, so a record cannot choose it."""

import re

_PAGES = {
    r"RUSTSEC-\d+-\d+": "https://rustsec.org/advisories/",
    r"GHSA(-[0-9a-z]{4}){3}": "https://github.com/advisories/",
    r"(MAL|CVE)-\d+-\d+": "https://osv.dev/vulnerability/",
}


def page_of(advisory: str) -> str | None:
    return next(
        (start + advisory for pattern, start in _PAGES.items() if re.fullmatch(pattern, advisory, re.ASCII)), None
    )
