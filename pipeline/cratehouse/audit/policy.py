"""Which findings fail an audit."""

from collections.abc import Collection
from dataclasses import dataclass

from cratehouse.audit.findings import Finding
from cratehouse.parsing.severity import SEVERITIES


@dataclass(frozen=True)
class Policy:
    severity: str = "none"
    # Kinds of findings. As in cargo-audit, `warnings` stands for all that are not vulnerabilities.
    denied: Collection[str] = ()

    def fails(self, finding: Finding) -> bool:
        if finding.ignored_by:
            return False
        if finding.kind == "vulnerability":
            return finding.score is None or finding.score >= SEVERITIES[self.severity]
        return finding.kind in self.denied or "warnings" in self.denied
