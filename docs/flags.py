"""Write the manual's tables of flags and figures from their declarations: `python docs/flags.py`.

A page asks for a table with the lines `<!-- flags: NAME -->` and `<!-- end -->`. NAME is a panel of `--help`,
such as Models, or a command, for its flags that are in no panel. `<!-- figures: NAME -->` asks for a group
of figures.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import typer

from toolkit.analysis.figures import GROUPS
from toolkit.cli import application

FOLDER = Path(__file__).parent
TABLE = re.compile(r"(<!-- (flags|figures): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def commands() -> dict[str, list[Any]]:
    """Each command's flags."""
    group: Any = typer.main.get_command(application())
    return {name: [p for p in c.params if p.opts[0].startswith("--")] for name, c in group.commands.items()}


def table(name: str) -> str:
    flags = [
        flag
        for command, own in commands().items()
        for flag in own
        if name == (flag.rich_help_panel or command)
    ]
    if not flags:
        raise ValueError(f"there is no panel or command {name!r}")
    return "".join(["| Flag | Default | Meaning |\n|---|---|---|\n", *dict.fromkeys(map(_row, flags))])


def figures(group: str) -> str:
    rows = (
        f"| `{f.name}` | {f.heading} | {f.meaning} | {f'by `{f.per}`' if f.per else f.pooling} |\n"
        for f in GROUPS[group]
    )
    return "".join(["| Figure | Shown as | Meaning | Pooled |\n|---|---|---|---|\n", *rows])


def refreshed(page: str) -> str:
    return TABLE.sub(lambda m: m[1] + (table if m[2] == "flags" else figures)(m[3]) + m[4], page)


def _row(flag: Any) -> str:
    default, names = flag.default, [f"{flag.opts[0]} {flag.metavar or ''}".strip()]
    if flag.is_flag:
        default, names = ("on", names + flag.secondary_opts) if default else ("off", names)
    shown = "" if default is None else f"{default:g}" if isinstance(default, float) else str(default)
    cells = (", ".join(f"`{name}`" for name in names), "see `--help`" if " " in shown else shown, flag.help)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


if __name__ == "__main__":
    for path in FOLDER.glob("*.md"):
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
