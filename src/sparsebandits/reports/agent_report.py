"""The page of an agent."""

from sparsebandits.reports.charts import chart
from sparsebandits.reports.inspection import Inspection, headlines, leading_arms, over_time, tables
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.style import COLOURS


def agent_page(found: Inspection, title: str) -> Page:
    """Reward, shares and spending over time, then the arms and the features."""
    history, (arms, features) = found.history, tables(found)
    page = Page(title, ". ".join(headlines(found)) + ".")
    if history:
        steps = [(f"{period['began_at']:%Y-%m-%d}", f"{period['began_at']:%H:%M:%S}") for period in history]
        lead = f"Each point is a run of up to {history[0]['decisions']:,} decisions. Times are UTC."
        section = Section("Over time", [lead + " The latest may still be waiting for some of their rewards."])
        section.charts.append(chart("Mean reward", steps, [("", [period["mean_reward"] for period in history])]))
        shares = [
            (str(arm), [100 * period["shares"].get(arm, 0.0) for period in history])
            for arm in leading_arms(found, len(COLOURS))
        ]
        if shares:
            section.charts.append(chart("Share of the decisions, for the most played arms", steps, shares, "%"))
        if any(costs := [period["mean_cost"] for period in history]):
            section.charts.append(chart("Mean cost of the features bought for a decision", steps, [("", costs)]))
        page.sections.append(section)
    for heading, table in (("Arms", arms), ("Features", features), ("The periods in figures", over_time(found))):
        if table.rows:
            table.title = heading
            page.sections.append(Section(heading, tables=[table]))
    return page
