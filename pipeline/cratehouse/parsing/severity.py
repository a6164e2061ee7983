"""The score and the severity of a CVSS vector of version 3 or 4."""

from functools import cache

from cvss import CVSS3, CVSS4, CVSSError

# Each severity with its lowest score.
SEVERITIES = {"none": 0.0, "low": 0.1, "medium": 4.0, "high": 7.0, "critical": 9.0}


@cache
def rate(vector: str | None) -> tuple[float, str] | tuple[None, None]:
    """Returns the base score and the severity of a CVSS vector, or two Nones.

    A vector that cannot be read counts as none, so that its advisory still applies, at any `--severity`.
    """
    if not vector:
        return None, None
    try:
        score = float((CVSS4 if vector.startswith("CVSS:4") else CVSS3)(vector).base_score)
    except CVSSError:
        return None, None
    return score, [name for name, lowest in SEVERITIES.items() if score >= lowest][-1]
