"""A policy tree as a picture. Yes leads to the right, and no leads down."""

import html
import textwrap
import unicodedata
from typing import NamedTuple

from sparsebandits.core.errors import printable
from sparsebandits.core.wording import money
from sparsebandits.trees.question import either, named
from sparsebandits.trees.tree import MISSING, Leaf, Split, splits_in

# In the picture's own units, in which the letters are 13 high.
_WIDTH, _LINE, _PADDING, _ACROSS, _DOWN = 190, 16, 8, 44, 32
_LETTERS, _MOST_LINES = 24, 7
# In millimetres: what both A4 and letter paper can print, and the largest that a unit is drawn.
_SHEET, _MOST_SCALE = (185.0, 250.0), 0.28
_FILLS = ("#d6ebf7", "#fde3c4", "#d3efe2", "#f5dbe9", "#f8f3bd", "#e0dcf3", "#e6e6e6")


class _Box(NamedTuple):
    node: Leaf | Split
    row: int
    column: int
    lines: list[str]
    note: str

    def height(self) -> int:
        return _LINE * (len(self.lines) + bool(self.note)) + 2 * _PADDING


def flowchart(root: Leaf | Split) -> str:
    """The sheet is turned whichever way makes the picture larger."""
    boxes: dict[int, _Box] = {}
    rows = _place(root, 0, 0, {id(split): step for step, split in enumerate(splits_in(root), 1)}, boxes)
    heights = [max(box.height() for box in boxes.values() if box.row == row) for row in range(rows)]
    middles = [2 + sum(heights[:row]) + row * _DOWN + heights[row] / 2 for row in range(rows)]
    arms, parts = list(dict.fromkeys(box.node.arms[0] for box in boxes.values() if isinstance(box.node, Leaf))), []
    for box in boxes.values():
        node, left, middle = box.node, 2 + box.column * (_WIDTH + _ACROSS), middles[box.row]
        top, centre = middle - box.height() / 2, left + _WIDTH / 2
        fill, corner = (_FILLS[arms.index(node.arms[0]) % len(_FILLS)], 16) if isinstance(node, Leaf) else ("#fff", 2)
        size = f'width="{_WIDTH}" height="{box.height()}" rx="{corner}"'
        parts.append(f'<rect x="{left}" y="{top}" {size} fill="{fill}" stroke="#333"/>')
        for place, line in enumerate([*box.lines, *filter(None, [box.note])], 1):
            style = ' fill="#555" font-size="11"' if place > len(box.lines) else ""
            parts.append(_text(centre, top + _PADDING + place * _LINE - 4, line, style))
        if isinstance(node, Split):
            right, bottom, below = left + _WIDTH, top + box.height(), boxes[id(node.no)]
            end = middles[below.row] - below.height() / 2
            parts.append(f'<path d="M{right} {middle}h{_ACROSS}l-7 -4m7 4l-7 4" fill="none" stroke="#333"/>')
            parts.append(f'<path d="M{centre} {bottom}V{end}l-4 -7m4 7l4 -7" fill="none" stroke="#333"/>')
            parts += [_text(right + _ACROSS / 2 - 3, middle - 6, "yes"), _text(centre + 16, bottom + 17, "no")]
    width = 4 + max(box.column for box in boxes.values()) * (_WIDTH + _ACROSS) + _WIDTH
    height = middles[-1] + heights[-1] / 2 + 2
    if isinstance(root, Split):
        parts.append(_text(2, (height := height + _DOWN) - _PADDING, MISSING, ' text-anchor="start"'))
    scale = min(max(min(across / width, down / height) for across, down in (_SHEET, _SHEET[::-1])), _MOST_SCALE)
    size = f'width="{width * scale:.1f}mm" height="{height * scale:.1f}mm" viewBox="0 0 {width} {height}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13" text-anchor="middle"'
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', paper, *parts, "</svg>"])


def _place(node: Leaf | Split, row: int, column: int, steps: dict[int, int], boxes: dict[int, _Box]) -> int:
    """Give each node its box, and say which row is the next that is free in this column."""
    if isinstance(node, Leaf):
        share = "under 1%" if node.share < 0.005 else f"{node.share:.0%}"
        boxes[id(node)] = _Box(node, row, column, _wrapped(f"Give {named(node.arms[0])}"), f"{share} of the cases")
        return row + 1
    first = f"After {either([*map(str, node.buys[:-1])], 'and')}: " if node.buys[:-1] else ""
    lines = _wrapped(f"{steps[id(node)]}. {first}{node.question}")
    boxes[id(node)] = _Box(node, row, column, lines, f"costs {money(node.cost)}" if node.cost else "")
    return _place(node.no, _place(node.yes, row, column + 1, steps, boxes), column, steps, boxes)


def _wrapped(text: str) -> list[str]:
    """What is cut short here stands whole in the numbered steps."""
    text = printable(text)
    is_wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    letters = _LETTERS // 2 + 1 if is_wide else _LETTERS - 5 * (2 * sum(map(str.isupper, text)) > len(text))
    return textwrap.wrap(text, letters, max_lines=_MOST_LINES, placeholder=" …")


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{style}>{html.escape(text)}</text>'
