"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

OWN_FOLDER = Path("results/*")

Out = Annotated[
    Path,
    Option(
        metavar="DIR",
        help="Where results go. By default a folder of their own under results/.",
        show_default=False,
    ),
]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of all randomness.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use. By default all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file that registers policies or environments."),
]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeat for more.")]
Decimal = Annotated[Literal["point", "comma"] | None, Option(help="The decimal mark, where the table leaves it open.")]
Dates = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    Option(help="How to read 01/02/24, where the table leaves it open."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The text's encoding, such as cp1251, if not Unicode or Windows-1252.")
]
Kinds = Annotated[
    list[str] | None,
    Option("--kind", metavar="COLUMN=KIND", help="number, text, date, or category: exactly as typed. Repeat for more."),
]
