"""How strong the evidence of a score is, in a word and as a bar."""

import math

# Tests' thresholds are only alike to a factor of two, so a score below that may be a near miss.
WEAK = 2.0
# As far again above that, twice over.
_STRONG = WEAK**3


def strength(score: float) -> str:
    """Return a word for a score, of which 1 is the limit."""
    return "weak" if score < WEAK else "clear" if score < _STRONG else "very strong"


def bar(score: float) -> int:
    """Return the percentage of a bar that runs from 0.1 to 100 in decades."""
    return round(min(100 * (math.log10(max(score, 0.1)) + 1) / 3, 100))


def times(score: float) -> str:
    """Return a score with two decimals near the limit, and never rounded up to it."""
    return f"{math.floor(100 * max(score, 0)) / 100:g}" if score < WEAK else f"{score:,.1f}"
