"""The examples are short, and the guide shows the first as it is and links to the others."""

import pytest

from tests.support.backtests import EXAMPLES


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_is_under_sixty_lines_has_a_config_and_is_in_the_guide(path):
    guide, code = (EXAMPLES.parent / "docs" / "your-strategy.md").read_text(), path.read_text()
    assert len(code.splitlines()) < 60
    assert f'"{path.stem}:' in path.with_suffix(".toml").read_text()
    assert f"```python\n{code}```" in guide or f"(../examples/{path.name})" in guide
