"""Write the manual's tables from their declarations: `python docs/flags.py`.

A page asks for a table with the lines `<!-- KIND: NAME -->` and `<!-- end -->`. For `flags`, NAME lists
panels of `--help`, such as Models, or commands, for their flags that are in no panel anywhere. For `figures`
it is a group of figures, and for `options` it is a family whose part options are wanted.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from toolkit.analysis.figures import GROUPS
from toolkit.cli import application
from toolkit.models.moshi.options import MoshiOptions
from toolkit.models.remote.realtime import RealtimeOptions
from toolkit.options import declared

FOLDER = Path(__file__).parent
TABLE = re.compile(r"(<!-- (flags|figures|options): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
FAMILIES = {"Moshi": MoshiOptions, "Realtime": RealtimeOptions}


def commands() -> dict[str, list[Any]]:
    """Each command's flags."""
    group: Any = typer.main.get_command(application())
    return {name: [p for p in c.params if p.opts[0].startswith("--")] for name, c in group.commands.items()}


def flags(names: str) -> str:
    every = [(flag.rich_help_panel or command, flag) for command, own in commands().items() for flag in own]
    in_panels = {flag.opts[0] for _, flag in every if flag.rich_help_panel}
    chosen = [
        flag
        for name in names.split(", ")
        for place, flag in every
        if place == name and (flag.rich_help_panel or flag.opts[0] not in in_panels)
    ]
    if not chosen:
        raise ValueError(f"there is no panel or command {names!r}")
    return _table(("Flag", "Default", "Meaning"), dict.fromkeys(map(_flag, chosen)))


def figures(group: str) -> str:
    rows = (
        (f"`{f.name}`", f.heading, f.meaning, f"by `{f.per}`" if f.per else f.pooling) for f in GROUPS[group]
    )
    return _table(("Figure", "Shown as", "Meaning", "Pooled"), rows)


def options(family: str) -> str:
    rows = (
        (f"`model.{o.name}{' ' * bool(o.choices)}{'|'.join(o.choices)}`", _shown(o.default), o.help)
        for o in declared(FAMILIES[family]).values()
    )
    return _table(("Part option", "Default", "Meaning"), rows)


def refreshed(page: str) -> str:
    kinds = {"flags": flags, "figures": figures, "options": options}
    return TABLE.sub(lambda m: m[1] + kinds[m[2]](m[3]) + m[4], page)


def _flag(flag: Any) -> tuple[str, str, str]:
    default, names = flag.default, [f"{flag.opts[0]} {flag.metavar or ''}".strip()]
    if flag.is_flag:
        default, names = ("on", names + flag.secondary_opts) if default else ("off", names)
    return ", ".join(f"`{name}`" for name in names), _shown(default), flag.help


def _shown(default: object) -> str:
    if isinstance(default, str):
        return "see `--help`" if " " in default else default
    return f"{default:g}" if isinstance(default, int | float) else ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


if __name__ == "__main__":
    for path in FOLDER.glob("*.md"):
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
