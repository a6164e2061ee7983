"""Writes an audit as SARIF 2.1.0, which GitHub's code scanning reads."""

import hashlib
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cratehouse.audit.model import AdvisoryFinding, Audit, Finding, Policy, SourceChanged, as_json
from cratehouse.common.terminal import printable

# For the findings that have no advisory: the title, and what to do.
_TEXTS = {
    "yanked": ("The release is yanked", "Update to a release that is not yanked."),
    "deleted": (
        "The release was deleted from the registry",
        "Malware is removed in this way. Update, and find out why.",
    ),
    "suspect": ("A new release adds a brand-new dependency", "Hijacked crates do this. Read both before you build."),
    "unknown_release": (
        "The warehouse lacks the release, so it was checked against advisories only",
        "Refresh the warehouse, or find out where the release came from.",
    ),
    "source_changed": ("The package now comes from another source", "Read the code at the new source."),
    "stale_lockfile": (
        "Cargo would change the lockfile before it builds",
        "Run `cargo update --workspace`, and commit.",
    ),
    "checksum_mismatch": (
        "The lockfile's checksum differs from the index's",
        "Find out who changed it before you build.",
    ),
}
# GitHub allows 1,024 characters, and escaping may double a text.
_LONGEST_DESCRIPTION = 512
# GitHub refuses a file whose run has more.
MOST_RESULTS = 25_000


def as_sarif(audit: Audit, open_findings: Sequence[Finding], policy: Policy) -> str:
    """Returns the SARIF document for an audit. `open_findings` must be sorted with the worst first.

    GitHub does not honour `suppressions`, so ignored findings are left out.
    """
    findings, uris = open_findings[:MOST_RESULTS], {state.project: _uri(state.path) for state in audit.projects}
    # One advisory may be about several crates.
    by_rule: dict[str, dict[str, Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.advisory or finding.kind, {})[finding.crate] = finding
    rules = [_rule([*by_crate.values()]) for by_crate in by_rule.values()]
    warnings = [*audit.out_of_date, *(str(gap) for gap in audit.not_checked if gap.is_news)]
    if left_out := open_findings[MOST_RESULTS:]:
        failing = sum(map(policy.fails, left_out))
        warnings.insert(
            0,
            f"GitHub takes {MOST_RESULTS:,} results, so the {len(left_out):,} least severe findings are left out, "
            f"of which {failing:,} fail the audit. `--format json` has them all.",
        )
    levels = {"error": audit.errors, "warning": warnings, "note": [*audit.notes, *map(str, audit.unused_ignores)]}
    remarks = [{"level": level, "message": _message(text)} for level, texts in levels.items() for text in texts]
    run = {
        "tool": {"driver": {"name": "cratehouse", "version": metadata.version("cratehouse"), "rules": rules}},
        "invocations": [{"executionSuccessful": not audit.errors, "toolExecutionNotifications": remarks}],
        "results": [_result(finding, uris[finding.project], policy) for finding in findings],
        "properties": {"snapshot": audit.snapshot},
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return as_json({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(findings: list[Finding]) -> dict[str, Any]:
    finding = findings[0]
    rule: dict[str, Any] = {
        "id": finding.advisory or finding.kind,
        "shortDescription": _message(_title(finding)),
        "fullDescription": _message(" ".join(dict.fromkeys(map(_description, findings)))[:_LONGEST_DESCRIPTION]),
        "help": _message(" ".join(dict.fromkeys(map(_help, findings)))),
        "properties": {"tags": sorted({"security", finding.kind})},
    }
    if finding.least_score is not None:
        # GitHub ranks alerts by this.
        rule["properties"]["security-severity"] = str(finding.least_score)
    if isinstance(finding, AdvisoryFinding) and finding.url and finding.url.startswith(("https://", "http://")):
        rule["helpUri"] = quote(finding.url, safe="%/:?#@!$&'()*+,;=")
    return rule


def _result(finding: Finding, uri: str, policy: Policy) -> dict[str, Any]:
    rule = finding.advisory or finding.kind
    title = _title(finding)
    if isinstance(finding, SourceChanged):
        title += f", {finding.source or 'a path'} in the place of {finding.base_source or 'a path'}"
    text = f"{finding.crate} {finding.version}: {title}. Fix ({finding.fix.kind}): {finding.fix.summary}"
    # GitHub follows a result across commits by this alone, so it must not change when lines move.
    identity = hashlib.sha256(f"{uri} {finding.crate} {finding.version} {rule}".encode()).hexdigest()
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    return {
        "ruleId": rule,
        "level": "error" if policy.fails(finding) else "warning",
        "message": _message(text),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{identity[:16]}:1"},
        "properties": {"scope": finding.scope, "path": finding.path, "fix": finding.fix},
    }


def _uri(path: str) -> str:
    """Returns a file's URI. In a git repository it is relative to the root, wherever the command runs."""
    file = Path(path).absolute()
    if root := next((folder for folder in file.parents if (folder / ".git").exists()), None):
        return quote(file.relative_to(root).as_posix())
    return file.as_uri() if Path(path).is_absolute() else quote(path)


def _title(finding: Finding) -> str:
    return finding.title if isinstance(finding, AdvisoryFinding) else _TEXTS[finding.kind][0]


def _description(finding: Finding) -> str:
    if not isinstance(finding, AdvisoryFinding):
        return f"{_title(finding)}."
    return f"{', '.join([finding.advisory or '', *finding.aliases])} in {finding.crate}: {finding.title}."


def _help(finding: Finding) -> str:
    if not isinstance(finding, AdvisoryFinding):
        return _TEXTS[finding.kind][1]
    if finding.kind == "unreadable_advisory":
        return f"{_description(finding)} {finding.fix.summary}"
    remedy = f"Patched in {' or '.join(finding.patched)}." if finding.patched else "No version is patched."
    return " ".join(filter(None, [_description(finding), remedy, finding.url]))


def _message(text: str) -> dict[str, str]:
    """Makes a SARIF message of a text. SARIF would read `[a](b)` as a link and `{0}` as a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]]", r"\\\g<0>", printable(text)))}
