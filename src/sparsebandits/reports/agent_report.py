"""The page of an agent."""

from collections.abc import Mapping
from typing import Any

from sparsebandits.core.types import Name
from sparsebandits.reports.charts import chart
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.style import COLOURS
from sparsebandits.reports.text_table import TextTable


def agent_page(
    title: str, summary: str, history: list[dict[str, Any]], arms: list[Name], tables: Mapping[str, TextTable]
) -> Page:
    """Reward, shares and spending over time, then the tables by their headings. The most played `arms` come first."""
    page = Page(title, summary)
    if history:
        steps = [(f"{period['began_at']:%Y-%m-%d}", f"{period['began_at']:%H:%M:%S}") for period in history]
        lead = f"Each point is a run of up to {history[0]['decisions']:,} decisions. Times are UTC."
        section = Section("Over time", [lead + " The latest may still be waiting for some of their rewards."])
        section.charts.append(chart("Mean reward", steps, [("", [period["mean_reward"] for period in history])]))
        shares = [
            (str(arm), [100 * period["shares"].get(arm, 0.0) for period in history]) for arm in arms[: len(COLOURS)]
        ]
        if shares:
            section.charts.append(chart("Share of the decisions, for the most played arms", steps, shares, "%"))
        if any(costs := [period["mean_cost"] for period in history]):
            section.charts.append(chart("Mean cost of the features bought for a decision", steps, [("", costs)]))
        page.sections.append(section)
    for heading, table in tables.items():
        if table.rows:
            table.title = heading
            page.sections.append(Section(heading, tables=[table]))
    return page
