"""What results share, to be looked at. matplotlib is imported only once one is."""

import abc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from whyworld.report.canvas import Drawing


def plotted(drawing: "Drawing", figure: "Figure | None") -> "Figure":
    """Return a figure with this drawing in it."""
    from whyworld.report.canvas import shown

    return shown(drawing, figure)


class Viewable(abc.ABC):
    """A viewable result has a plot, which in a notebook stands above its text."""

    @abc.abstractmethod
    def _drawing(self) -> "Drawing": ...

    def plot(self, *, figure: "Figure | None" = None) -> "Figure":
        """Return a matplotlib figure: this empty one, whose height is then set, or a new one."""
        return plotted(self._drawing(), figure)

    def _repr_html_(self) -> str:
        from whyworld.report.page import notebook_cell

        return notebook_cell(self._drawing(), str(self))
