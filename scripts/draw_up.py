"""Draws docs/up.svg from a first `up` of a pod in the sandbox. Needs Linux and root."""

from __future__ import annotations

import tempfile
from pathlib import Path

from rich.text import Text

from scripts.draw_top import draw
from scripts.terminal import converse
from tpustack.ops.scaffold import start_project
from tpustack.sandbox import Sandbox

COLUMNS = 88
STACK = """\
project: my-project
tpus:
  train: {type: v6e-16, zone: europe-west4-a, capacity: spot, playbooks: [jax]}
"""


def capture() -> Text:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_project("demo", "my-project", folder)
        (folder / "stacks/demo.yaml").write_text(STACK)
        with Sandbox(project=folder) as sandbox:
            # Or `up` would do these too, and name this machine's folders.
            for command in (["pulumi", "stack", "init", "demo"], ["tpustack", "lock"]):
                sandbox.run(command, folder).check_returncode()
            up = ["tpustack", "up"]
            code, screen = converse(sandbox, up, folder, answer="y", columns=COLUMNS)
    if code:
        raise SystemExit(screen.plain)
    return screen


if __name__ == "__main__":
    typed = Text.assemble(
        "\n$ tpustack up", ("  # in the sandbox, whose cloud and chips are fake\n", "dim")
    )
    picture = draw(
        "cat stacks/demo.yaml", Text.assemble((STACK, "blue"), typed, capture()), COLUMNS
    )
    (Path(__file__).parents[1] / "docs/up.svg").write_text(picture, encoding="utf-8")
