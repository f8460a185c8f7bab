import re
from pathlib import Path

from steadyhand.model.text import desk_command

ROOT = Path(__file__).parents[2]


def test_a_suggested_command_is_quoted_for_a_shell():
    assert desk_command("main", "order", "close", "$(x) y") == "`steadyhand order close '$(x) y' --desk main`"


def test_no_message_or_page_suggests_a_command_without_its_desk():
    surface = (ROOT / "tests" / "release" / "surface.txt").read_text()
    commands = "|".join(re.findall(r"^command (steadyhand [a-z -]+) --desk$", surface, re.MULTILINE))
    folders = ("activities", "console", "steadyhand", "workers", "workflows")
    files = [path for folder in folders for kind in ("*.py", "*.html") for path in (ROOT / folder).rglob(kind)]
    lines = [line.partition("  # ")[0] for path in files for line in path.read_text().splitlines()]
    suggestions = [line for line in lines if "steadyhand " in line and re.search(f"[`“>]({commands})\\b", line)]
    assert suggestions
    assert [line for line in suggestions if "--desk" not in line and '"""' not in line] == []
