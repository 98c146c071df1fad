"""Draws docs/top.svg from what `top` reads of four sandbox guests. Needs Linux and root."""

from __future__ import annotations

import io
import re
from contextlib import closing
from dataclasses import replace
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tpustack.ops.top.ssh_feed import watch_over_ssh
from tpustack.ops.top.view import render
from tpustack.sandbox.plain_hosts import PlainHosts
from tpustack.ssh.connections import Connections

DUTIES = ("96,95,97,96", "94,96,95,93", "52,55,31,54", "97,95,96,98")
COLUMNS, ROWS, CELL, LINE, MARGIN = 110, 24, 8, 17, 14
COLOURS = {1: "#ff7b72", 2: "#3fb950", 3: "#d29922", 4: "#58a6ff", 8: "#7d8590"}


def capture() -> Text:
    with closing(PlainHosts()) as boot, Connections() as connections:
        guests = boot(len(DUTIES), generation="v6e")
        hosts = [replace(host, name=f"train/{index}") for index, host in enumerate(guests)]
        for host, duty in zip(hosts, DUTIES, strict=True):
            connections.open(host).run(f"fake-libtpu --duty {duty} --memory 24.6,24.1,24.1,24.1")
        with watch_over_ssh(hosts, connections, 2) as board:
            return render(board.when_all_have_answered(), COLUMNS, ROWS)


def draw(command: str, screen: Text, columns: int) -> str:
    """Each word is placed and stretched to its cells, so that any font lines up."""
    console = Console(file=io.StringIO())
    lines = [Text(f"$ {command}"), *screen.split()]
    lines[0].highlight_regex("#.*", "dim")
    shapes = []
    for row, line in enumerate(lines):
        for word in re.finditer(r"■+|·+|[^\s■·]+", line.plain):
            style = line.get_style_at_offset(console, word.start())
            colour = COLOURS[style.color.number or 0] if style.color else "#e6edf3"
            colour = COLOURS[8] if style.dim else colour
            x, y, width = MARGIN + word.start() * CELL, MARGIN + row * LINE, len(word[0]) * CELL
            if word[0][0] in "■·":
                fill = colour if word[0][0] == "■" else "#21262d"
                shapes.append(
                    f'<rect x="{x}" y="{y + 3}" width="{width}" height="11" fill="{fill}"/>'
                )
            else:
                place = f'x="{x}" y="{y + 13}" textLength="{width}"'
                place += ' font-weight="bold"' * bool(style.bold)
                shapes.append(f'<text {place} fill="{colour}">{escape(word[0])}</text>')
    width, height = columns * CELL + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
            ' font-family="Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="13">',
            f'<rect width="{width}" height="{height}" rx="8" fill="#0d1117"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    command = "tpustack top train   # in the sandbox: these chips are stand-ins"
    picture = draw(command, capture(), COLUMNS)
    (Path(__file__).parents[1] / "docs/top.svg").write_text(picture, encoding="utf-8")
