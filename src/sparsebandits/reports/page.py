"""One self-contained HTML page, with its figures beside it as files."""

from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.reports.charts import Chart
from sparsebandits.reports.style import Picture
from sparsebandits.reports.text_table import TextTable

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sparsebandits.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


@dataclass
class Section:
    """A heading, and what stands under it."""

    title: str
    text: list[str] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    #: A table that is shown only when asked for.
    folded: TextTable | None = None


@dataclass
class Page:
    """A report, which opens with its `answers` and its `alerts`. The last answer may be alarming."""

    title: str
    lead: str
    alerts: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    settings: str = ""
    answers: list[str] = field(default_factory=list)
    is_alarming: bool = False

    def html(self, template: str = "page.html") -> str:
        """The page; "body.html" gives just its content, for a notebook."""
        return _TEMPLATES.get_template(template).render(page=self)

    def write(self, folder: Path) -> None:
        """Write report.html, and every figure's files."""
        make_folder(folder / "figures" if any(section.pictures for section in self.sections) else folder)
        for section in self.sections:
            for picture in section.pictures:
                for suffix, content in picture.files.items():
                    write_atomically(folder / "figures" / f"{picture.name}.{suffix}", content)
        write_atomically(folder / "report.html", self.html().encode(errors="replace"))
