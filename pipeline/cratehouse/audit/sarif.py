"""An audit as SARIF 2.1.0, which code hosts show beside the lockfile's lines."""

import hashlib
import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from cratehouse.audit.findings import AdvisoryFinding, Audit, Finding
from cratehouse.audit.policy import Policy
from cratehouse.common.terminal import printable

_TITLES = {
    "yanked": "The release is yanked",
    "deleted": "The release was deleted from the registry",
    "checksum_mismatch": "The lockfile's checksum differs from the index's",
}


def as_sarif(audit: Audit, policy: Policy) -> str:
    findings, paths = audit.open_findings() + audit.ignored, {each.project: each.path for each in audit.projects}
    rules = {finding.advisory or finding.kind: _rule(finding) for finding in findings}
    errors = [{"level": "error", "message": _message(each.error)} for each in audit.projects if each.error]
    stale = [{"level": "warning", "message": _message(text)} for text in [audit.stale_advisories] if text]
    run = {
        "tool": {
            "driver": {"name": "cratehouse", "version": metadata.version("cratehouse"), "rules": [*rules.values()]}
        },
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors + stale}],
        "results": [_result(finding, paths[finding.project], policy) for finding in findings],
        "properties": {"snapshot": audit.snapshot},
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(finding: Finding) -> dict[str, Any]:
    rule: dict[str, Any] = {
        "id": finding.advisory or finding.kind,
        "shortDescription": _message(_title(finding)),
        "properties": {"tags": sorted({"security", finding.kind})},
    }
    if finding.score is not None:
        # GitHub ranks alerts by this.
        rule["properties"]["security-severity"] = str(finding.score)
    if isinstance(finding, AdvisoryFinding) and finding.url and finding.url.startswith(("https://", "http://")):
        rule["helpUri"] = quote(finding.url, safe="%/:?#@!$&'()*+,;=")
    return rule


def _result(finding: Finding, path: str, policy: Policy) -> dict[str, Any]:
    rule, uri = finding.advisory or finding.kind, Path(path).as_uri() if Path(path).is_absolute() else quote(path)
    text = f"{finding.crate} {finding.version}: {_title(finding)}. Fix ({finding.fix.kind}): {finding.fix.summary}"
    identity = hashlib.sha256(f"{path} {finding.crate} {finding.version} {rule}".encode()).hexdigest()
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    reasons = {"justification": finding.ignore_reason} if finding.ignore_reason else {}
    return {
        "ruleId": rule,
        "level": "error" if policy.fails(finding) else "note" if finding.ignored_by else "warning",
        "message": _message(text),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"cratehouseFinding/v1": identity},
        "suppressions": [{"kind": "external"} | reasons] if finding.ignored_by else [],
        "properties": {name: msgspec.to_builtins(getattr(finding, name)) for name in ("scope", "path", "fix")},
    }


def _title(finding: Finding) -> str:
    return finding.title if isinstance(finding, AdvisoryFinding) else _TITLES[finding.kind]


def _message(text: str) -> dict[str, str]:
    """Even in plain text SARIF reads `[a](b)` as a link and `{0}` as a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]]", r"\\\g<0>", printable(text)))}
