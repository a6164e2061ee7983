"""Links an advisory to its web page. The URL is made from the id alone, so an advisory's text cannot choose it."""

import re

_PAGES = {
    r"RUSTSEC-\d+-\d+": "https://rustsec.org/advisories/",
    r"GHSA(-[0-9a-z]{4}){3}": "https://github.com/advisories/",
    r"(MAL|CVE)-\d+-\d+": "https://osv.dev/vulnerability/",
}


def page_of(advisory: str) -> str | None:
    """Returns the URL of the page for an advisory id, or None if the id is of no database that we know."""
    return next(
        (start + advisory for pattern, start in _PAGES.items() if re.fullmatch(pattern, advisory, re.ASCII)), None
    )
