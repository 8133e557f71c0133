"""How figures look, and how they reach files and pages."""

import base64
import contextlib
import functools
import io
import itertools
import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from sparsebandits.core.errors import printable

# Okabe and Ito's palette, less its yellow. Three cycles of different length keep every pair of lines
# apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_DASHES: tuple[Any, ...] = ("-", (0, (5, 2)), (0, (4, 1.5, 1, 1.5)), (0, (1.2, 1.2)))
_MARKERS = "os^DvP*Xp<>hd"
GREY = "#6b6b6b"
_FAMILY = "DejaVu Sans"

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
    "svg.fonttype": "none",  # text stays text, for the reader's browser to draw with its own fonts
    "svg.hashsalt": "",
}


@dataclass(frozen=True)
class Picture:
    """A finished figure, as the bytes of a file for each suffix. `name` is safe as a file name."""

    name: str
    caption: str
    files: dict[str, bytes]
    wide: bool = False
    #: Whether it has a size of its own, and is not to be stretched.
    is_sized: bool = False

    def inline(self) -> str:
        """The source of an image in a page."""
        suffix, kind = ("svg", "svg+xml") if "svg" in self.files else ("png", "png")
        return f"data:image/{kind};base64,{base64.b64encode(self.files[suffix]).decode()}"


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """Our settings, leaving the caller's as they were."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
        yield


def canvas(height: float = 4.0, width: float = 6.4) -> tuple[Figure, Axes]:
    """A figure with one panel."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def finished(figure: Figure, name: str, caption: str) -> Picture:
    """The figure as PNG and PDF; and as SVG if our font lacks a letter, since no font on this machine may have it."""
    formats: dict[str, dict[str, Any]] = {"png": {"dpi": 130}, "pdf": {"metadata": {"CreationDate": None}}}
    for text in figure.findobj(Text):
        letters = {letter for letter in text.get_text() if not letter.isascii()}
        if lacking := {letter for letter in letters if _family_with(letter) != _FAMILY}:
            text.set_fontfamily([_FAMILY, *sorted(set(filter(None, map(_family_with, lacking)))), "sans-serif"])
            formats["svg"] = {"metadata": {"Date": None}}
    files = {}
    for suffix, options in formats.items():
        # A PDF can embed only TrueType fonts as they are, and a borrowed one may be of another type.
        with mpl.rc_context({"pdf.fonttype": 3 if "svg" in formats else 42}):
            figure.savefig(file := io.BytesIO(), format=suffix, **options)
        figure.set_layout_engine("none")  # the layout is settled, and working it out is half the cost
        files[suffix] = file.getvalue()
    return Picture(name, caption, files, wide=figure.get_figwidth() > 8)


@functools.cache
def _family_with(letter: str) -> str | None:
    """The first family of upright fonts on this machine that can draw a letter."""
    fonts = [font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
    for font in sorted(fonts, key=lambda font: (font.name != _FAMILY, "Sans" not in font.name, font.name)):
        with contextlib.suppress(OSError, RuntimeError):  # the list is cached, and may name a font that has gone
            if "Last Resort" not in font.name and font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None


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
