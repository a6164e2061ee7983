"""An audit as SARIF 2.1.0, as GitHub's code scanning reads it."""

import hashlib
import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from cratehouse.audit.model import AdvisoryFinding, Audit, Finding, Policy
from cratehouse.common.terminal import printable

# For the findings that have no advisory: the title, and what to do.
_TEXTS = {
    "yanked": ("The release is yanked", "Update to a release that is not yanked."),
    "deleted": (
        "The release was deleted from the registry",
        "Malware is removed in this way. Update, and find out why.",
    ),
    "suspect": ("A new release adds a brand-new dependency", "Hijacked crates do this. Read both before you build."),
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


def as_sarif(audit: Audit, policy: Policy) -> str:
    # GitHub does not honour `suppressions`, so an ignored finding would open an alert.
    findings, uris = audit.open_findings(), {each.project: _uri(each.path) for each in audit.projects}
    # One advisory may be about several crates.
    by_rule: dict[str, dict[str, Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.advisory or finding.kind, {})[finding.crate] = finding
    rules = [_rule([*each.values()]) for each in by_rule.values()]
    errors = [{"level": "error", "message": _message(each.error)} for each in audit.projects if each.error]
    remarks = [{"level": "warning", "message": _message(text)} for text in [audit.stale_advisories] if text]
    notes = [*audit.notes, *map(str, audit.unused_ignores)]
    remarks += [{"level": "note", "message": _message(text)} for text in notes]
    run = {
        "tool": {"driver": {"name": "cratehouse", "version": metadata.version("cratehouse"), "rules": rules}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors + remarks}],
        "results": [_result(finding, uris[finding.project], policy) for finding in findings],
        "properties": {"snapshot": audit.snapshot},
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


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
    text = f"{finding.crate} {finding.version}: {_title(finding)}. Fix ({finding.fix.kind}): {finding.fix.summary}"
    # GitHub follows a result across commits by this alone, so it must not change when lines move.
    identity = hashlib.sha256(f"{uri} {finding.crate} {finding.version} {rule}".encode()).hexdigest()
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    return {
        "ruleId": rule,
        "level": "error" if policy.fails(finding) else "warning",
        "message": _message(text),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{identity[:16]}:1"},
        "properties": {name: msgspec.to_builtins(getattr(finding, name)) for name in ("scope", "path", "fix")},
    }


def _uri(path: str) -> str:
    """A file in a git repository is named from the repository's root, wherever the command runs."""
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
    remedy = f"Patched in {' or '.join(finding.patched)}." if finding.patched else "No version is patched."
    return " ".join(filter(None, [_description(finding), remedy, finding.url]))


def _message(text: str) -> dict[str, str]:
    """Even in plain text SARIF reads `[a](b)` as a link and `{0}` as a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]]", r"\\\g<0>", printable(text)))}
