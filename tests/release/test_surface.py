from tests.release.config_keys import REFERENCE, reference, tables
from tests.release.surface import pinned, surface


def test_no_pinned_name_is_gone():
    assert pinned() - surface() == set(), "programs written against a release use these"


def test_every_public_name_is_pinned():
    assert surface() - pinned() == set(), "`make docs` pins them, for good"


def test_the_config_reference_is_up_to_date():
    assert REFERENCE.read_text() == reference(), "run `make docs`"


def test_every_config_key_has_a_meaning():
    assert [f"{table.heading} {key}" for table in tables() for key in table.keys.keys() - table.meanings.keys()] == []
