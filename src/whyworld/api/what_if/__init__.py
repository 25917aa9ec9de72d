"""`predict` with values that are set, edges that are cut, or the noise of the recording."""

from whyworld.api.what_if.answering import answer
from whyworld.api.what_if.question import Values, ask

__all__ = ["Values", "answer", "ask"]
