"""How figures look, and how they reach files and pages."""

import base64
import contextlib
import io
import itertools
import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sparsebandits.core.errors import printable

# Okabe and Ito's palette, less its yellow. Three cycles of different length keep every pair of lines
# apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_DASHES: tuple[Any, ...] = ("-", (0, (5, 2)), (0, (4, 1.5, 1, 1.5)), (0, (1.2, 1.2)))
_MARKERS = "os^DvP*Xp<>hd"
GREY = "#6b6b6b"

_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 3.2,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Picture:
    """A finished figure. `name` is safe as a file name."""

    name: str
    caption: str
    png: bytes
    pdf: bytes
    wide: bool = False

    def inline(self) -> str:
        """The PNG as the source of an image in a page."""
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """Our settings, leaving the caller's as they were. A glyph that the font lacks is drawn as a box."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
        yield


def canvas(height: float = 4.0, width: float = 6.4) -> tuple[Figure, Axes]:
    """A figure with one panel."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def finished(figure: Figure, name: str, caption: str) -> Picture:
    """The figure as PNG and PDF."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    figure.set_layout_engine("none")  # the layout is settled, and working it out is half the cost
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), wide=figure.get_figwidth() > 8)


def line_styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour, dash and marker for each label."""
    looks = zip(itertools.cycle(COLOURS), itertools.cycle(_DASHES), itertools.cycle(_MARKERS))
    return {
        label: {"color": colour, "linestyle": dash, "marker": marker, "markersize": 5, "linewidth": 1.5}
        for label, (colour, dash, marker) in zip(dict.fromkeys(labels), looks, strict=False)
    }


def short(text: object, most: int = 38) -> str:
    """A name that fits beside an axis. Both ends are kept, since labels often differ only at the last."""
    shown = printable(str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"


def legend_below(figure: Figure, axes: Axes) -> None:
    """A legend of the panel's labelled lines, with room made for it."""
    lines = [line for line in axes.get_lines() if line.get_gid()]
    labels = [short(line.get_gid()) for line in lines]
    fitting = int(figure.get_figwidth() / (0.75 + 0.072 * max(map(len, labels), default=1)))
    columns = max(min(fitting, len(lines)), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(lines) // columns))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns)


def logarithmic(axes: Axes, which: str) -> None:
    """A logarithmic x or y axis with plain numbers."""
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1.0,) if high > 200 * low else (1.0, 2.0, 5.0)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
