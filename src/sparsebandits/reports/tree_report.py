"""The page of a policy tree."""

from sparsebandits.core.errors import printable
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.style import Picture
from sparsebandits.trees.tree import PolicyTree

_FIGURES = "It was fitted on {:,} rows. Its value is from ten-fold cross-validation, and holds for cases like those."


def tree_page(tree: PolicyTree, name: str) -> Page:
    """What it earns, its steps, and its flowchart."""
    picture = Picture("flowchart", "", {"svg": tree.flowchart().encode()}, wide=True, is_sized=True)
    page = Page(f"A protocol from {name}", _FIGURES.format(tree.rows), answers=[tree._worth(), *tree._outcomes()])
    page.sections.append(Section("Steps", [*map(printable, tree._steps())]))
    page.sections.append(Section("Flowchart", pictures=[picture]))
    return page
