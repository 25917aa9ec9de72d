"""False alarms on normal runs that were not fitted."""

from collections.abc import Sequence

from whyworld_benchmarks.findings import Finding, alarms, undecided
from whyworld_benchmarks.table import Figures


def false_alarms(what: str, findings: Sequence[Finding]) -> Figures:
    return {
        f"{what} called changed, of {len(findings)}": alarms(findings),
        f"{what} with cannot tell, of {len(findings)}": undecided(findings),
    }
