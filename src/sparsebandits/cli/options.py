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
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column of the truth, which names the right arm.")]
Rewards = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column of one arm's rewards. Repeat for more, or give a pattern: 'reward:*'."),
]
Loss = Annotated[
    Path | None, Option(metavar="FILE", help="A table of losses, with a row for each arm and a column for each label.")
]
Bins = Annotated[str | None, Option(metavar="A,B", help="Cut a numeric label here; a bin includes its lower edge.")]
Costs = Annotated[
    Path | None,
    Option(metavar="FILE", help="A table of feature, cost, and perhaps group, discounted_cost and requires."),
]
Arm = Annotated[str, Option(metavar="COLUMN", help="The arm that was played.")]
Reward = Annotated[str, Option(metavar="COLUMN", help="The reward that it earned.")]
Probability = Annotated[str, Option(metavar="COLUMN", help="The probability that it had.")]
Unit = Annotated[str | None, Option(metavar="COLUMN", help="Whom a row is for, where some have several.")]
Format = Annotated[Literal["vw", "dsjson"] | None, Option(help="The format, if the log is Vowpal Wabbit's.")]
Arms = Annotated[int | None, Option(metavar="N", help="The number of actions, in a log from --cb N.")]
DefaultReward = Annotated[
    str, Option(metavar="X", help="What a blank reward earned: a number, none if that is unknown, or auto.")
]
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
