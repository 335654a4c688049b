"""Line charts that stand alone, and whose lines can be told apart without color."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

from ..kernels.arrays import Array
from .tables import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The lengths have no common factor, so that no two of 140 lines look alike.
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#333333"
_DASHES = "-", "--", "-.", ":"
_MARKERS = "o", "s", "^", "D", "v", "X", "P"
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlepad": 9,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Many publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "cbir",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_WIDTH, _HEIGHT, _LEGEND_ROW = 4.8, 3.3, 0.19
"""In inches."""


@dataclass(frozen=True)
class Chart:
    """Curves by name, over the same ascending `x`."""

    title: str
    x_label: str
    y_label: str
    x: Array
    curves: Mapping[str, Array]

    def files(self) -> dict[str, bytes]:
        """The chart as `svg` and as `pdf`. Neither holds the time, so equal charts are equal."""
        from matplotlib import style

        files = {}
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = self._figure()
            for kind, stamp in ("svg", "Date"), ("pdf", "CreationDate"):
                figure.savefig(file := io.BytesIO(), format=kind, metadata={stamp: None})
                files[kind] = file.getvalue()
        return files

    def _figure(self) -> Figure:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        longest = max(map(len, self.curves))
        columns, width = max(1, 66 // (longest + 8)), max(_WIDTH, 0.8 + longest * 0.075)
        below = _LEGEND_ROW * (-(-len(self.curves) // columns) + 0.5)
        height = _HEIGHT + below
        figure = Figure((width, height))
        axes = figure.add_axes((0.13, (below + 0.45) / height, 0.83, (_HEIGHT - 0.8) / height))
        looks = zip(self.curves.values(), cycle(_COLORS), cycle(_DASHES), cycle(_MARKERS))
        for y, color, dashes, marker in looks:
            marks: dict[str, Any] = {
                "marker": marker,
                "markersize": 4,
                "markevery": max(1, len(y) // 10),
            }
            axes.plot(self.x, y, color=color, linestyle=dashes, clip_on=False, **marks)
        axes.set(title=one_line(self.title), xlabel=self.x_label, ylabel=self.y_label)
        axes.set(xlim=(0, self.x[-1]), ylim=(0, min(axes.get_ylim()[1] * 1.03, 1)))
        axes.xaxis.set_major_locator(
            MaxNLocator(6, integer=self.x.dtype.kind == "i", steps=[1, 2, 5, 10])
        )
        axes.grid(axis="y", color="#dddddd", linewidth=0.6)
        placing: dict[str, Any] = {
            "loc": "lower center",
            "ncols": columns,
            "frameon": False,
            "handlelength": 3.5,
        }
        figure.legend(axes.lines, list(self.curves), **placing)
        return figure
