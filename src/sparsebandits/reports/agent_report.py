"""The page of an agent: the answers first, then what they rest on, and the detail last."""

from typing import Any

from sparsebandits.monitoring.findings import is_alarming
from sparsebandits.monitoring.lift import rival_name
from sparsebandits.reports import agent_tables
from sparsebandits.reports.charts import chart
from sparsebandits.reports.inspection import Inspection
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.style import COLOURS

_RIVALS = (
    "These figures are for the same people, and so can be compared. "
    "The plain mean of an arm's rewards cannot, since the agent gives each arm to different people."
)
_SEGMENTS = "The groups were found among the latest decisions, and their lifts were measured on other people."


def page_of(found: Inspection, title: str) -> Page:
    """A section with nothing to show is left out."""
    page, history = Page(title, "", [finding.message for finding in found.health[1:]]), found.history
    page.answers, page.is_alarming = agent_tables.answers(found), is_alarming(found.health)
    steps = [(f"{period['began_at']:%Y-%m-%d}", f"{period['began_at']:%H:%M:%S}") for period in history]
    if sum(period["lift"] is not None for period in history) > 1:
        caption = f"Lift over {rival_name(found.lift.against)}, in rewards a decision"
        line, band = [("", [period["lift"] for period in history])], [(p["lift_low"], p["lift_high"]) for p in history]
        lead = "Each point counts all the decisions until then. The 95% band holds however often you look."
        page.sections.append(Section("Lift over time", [lead], charts=[chart(caption, steps, line, band=band)]))
    for table, text in (
        (agent_tables.rivals(found), _RIVALS),
        (agent_tables.segments(found), _SEGMENTS),
    ):
        if table.rows:
            page.sections.append(Section(table.title, [text], [table]))
    if text := agent_tables.spending(found):
        table = agent_tables.purchases(found)
        page.sections.append(Section(table.title, [text], [table] * bool(table.rows)))
    detail = Section("Detail", [". ".join(agent_tables.headlines(found)) + "."])
    detail.tables = [table for table in (agent_tables.arms(found), agent_tables.features(found)) if table.rows]
    page.sections.append(detail)
    if history:
        page.sections.append(_over_time(found, steps))
    return page


def _over_time(found: Inspection, steps: list[tuple[str, str]]) -> Section:
    def series(key: str) -> list[tuple[str, Any]]:
        return [("", [period[key] for period in found.history])]

    lead = f"Each point is a run of up to {found.history[0]['decisions']:,} decisions. Times are UTC."
    section = Section("Over time", [lead + " A gap is a run whose rewards have not come."])
    section.charts.append(chart("Mean reward", steps, series("mean_reward")))
    shares = [
        (str(arm), [100 * period["shares"].get(arm, 0.0) for period in found.history])
        for arm in agent_tables.leading_arms(found, len(COLOURS))
    ]
    if shares:
        section.charts.append(chart("Share of the decisions, for the most played arms", steps, shares, "%"))
    if found.spent:
        section.charts.append(chart("Mean cost of a decision", steps, series("mean_cost")))
    section.folded = agent_tables.over_time(found)
    return section
