"""Write reference.md from the docstrings and the command's help: python docs/reference.py

A docstring lists its parameters under "Args:" or "Attributes:", or says whose they are: "… are as in `run`."
"""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import sparsebandits as sb
from sparsebandits import registry
from sparsebandits.cli.commands import app

SECTIONS = {
    "Running live": "Agent Decision Decisions Prediction Request Lift Finding Spending inspect Inspection "
    "serve connect RemoteAgent InputError",
    "Studies": "compare run tune reproduce demo report Results evaluate Evaluation capture_probability models_needed",
    "Policy trees": "fit_tree PolicyTree",
    "Extending": "register load_plugin parts check_policy Policy Problem Reading Offer Choice Probe Example best_of "
    "Model Environment Round",
}
PUBLIC = {name: getattr(sb, name) for name in sb.__all__} | {"check_policy": sb.testing.check_policy}
PARTS = {part.name: registry.lookup(part.kind, part.name) for part in sb.parts()}
# How the built-in policies save time and effort. They are no promise to plug-ins.
UNLISTED = sb.Policy.ranker, sb.Policy.reads_all, sb.Policy.try_again
LIKE = re.compile(r"(?:Other p|P)arameters are as in (.*)\.")


def documented(thing):
    """A docstring's prose, and the meaning of each parameter that it lists or borrows."""
    prose, *listed = re.split(r"\n(?:Args|Attributes):\n", inspect.getdoc(thing))
    meanings = {}
    for name in reversed(re.findall(r"`(.+?)`", "".join(LIKE.findall(prose)))):
        first, _, member = name.partition(".")
        other = (PUBLIC | PARTS)[first]
        meanings |= documented(getattr(other, member) if member else other)[1]
    meanings |= dict(re.findall(r"^    (\w+): (.*(?:\n     .*)*)", "".join(listed), re.M))
    return LIKE.sub("", prose).strip(), meanings


def defaults(thing):
    """Each parameter with its default as shown. A class that users only receive or extend has attributes instead."""
    if inspect.isclass(thing) and not (thing is sb.Agent or thing in PARTS.values()):
        names = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        names += [*inspect.get_annotations(thing), *documented(thing)[1]]
        return {name: "" for name in names if name[0] != "_"}
    parameters = {} if isinstance(thing, property) else inspect.signature(thing).parameters
    return {
        name: "" if p.default is p.empty else f"`{p.default!r}`" for name, p in parameters.items() if name != "self"
    }


def table(heading, rows):
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |" for row in rows]
    return [f"| {' | '.join(heading)} |", "|---" * len(heading) + "|", *lines, ""] if lines else []


def entry(title, thing):
    prose, meanings = documented(thing)
    shown = defaults(thing)
    if missing := shown.keys() - meanings.keys():
        raise LookupError(f"{title} does not document {sorted(missing)}")
    if any(shown.values()):
        rows = table(["Name", "Default", "Meaning"], [(f"`{key}`", shown[key], meanings[key]) for key in shown])
    else:
        rows = table(["Name", "Meaning"], [(f"`{key}`", meanings[key]) for key in shown])
    return [title, prose, "", *rows]


def public(name):
    thing = PUBLIC[name]
    lines = entry(f"### `sb.{'testing.' * (name == 'check_policy')}{name}`", thing)
    for key, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
        is_ours = isinstance(member, property) or (getattr(member, "__module__", None) or "").startswith(
            "sparsebandits"
        )
        is_unlisted = member in UNLISTED or (thing is sb.RemoteAgent and hasattr(sb.Agent, key))
        if is_ours and key[0] != "_" and not is_unlisted:
            lines += entry(f"#### `{name}.{key}`", member)
    return lines


def reference():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(PUBLIC), "give each public name a section"
    lines = ["# Reference", "", "`python docs/reference.py` writes this page from the code.", ""]
    kinds = {"Policies": "policy", "Environments": "environment", "Models": "model"}
    lines += [" · ".join(f"[{t}](#{t.lower().replace(' ', '-')})" for t in (*SECTIONS, *kinds, "Commands")), ""]
    for title, names in SECTIONS.items():
        lines += [f"## {title}", "", *(line for name in names.split() for line in public(name))]
    for title, kind in kinds.items():
        lines += [f"## {title}", ""]
        lines += [line for name in registry.names(kind) for line in entry(f"### `{name}`", PARTS[name])]
    lines += ["## Commands", ""]
    for name, command in typer.main.get_command(app).commands.items():
        rows = [(f"`{p.opts[0] if p.opts[0][0] == '-' else p.name.upper()}`", p.help) for p in command.params]
        lines += [f"### `sparsebandits {name}`", command.help, "", *table(["Argument", "Meaning"], rows)]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), encoding="utf-8")
