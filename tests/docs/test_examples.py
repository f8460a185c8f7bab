"""The examples are short, and the docs show them as they are."""

import pytest

from tests.support.backtests import EXAMPLES

PAGES = {"pullback": "your-strategy.md"} | dict.fromkeys(
    ("alt_breakout", "rotation", "safety_orders", "ladder"), "examples.md"
)


@pytest.mark.parametrize("name", PAGES)
def test_an_example_is_under_sixty_lines_and_stands_in_the_docs_with_its_config(name):
    page = (EXAMPLES.parent / "docs" / PAGES[name]).read_text()
    code, config = ((EXAMPLES / f"{name}.{suffix}").read_text() for suffix in ("py", "toml"))
    assert len(code.splitlines()) < 60
    assert f"```python\n{code}```" in page
    assert f"```toml\n{config}```" in page
