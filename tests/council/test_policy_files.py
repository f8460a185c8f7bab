import json
from dataclasses import replace

import numpy as np
import pytest

from steadyhand.council.gates.policy_files import LearnedFrom, load_policies, save_policy
from steadyhand.council.gates.weights import input_size
from steadyhand.council.panel import styles_of
from steadyhand.council.styles import STYLES
from tests.council.test_backtests import desk, run
from tests.support.council import BAR, NOW

RANDOM = np.random.default_rng(0)
RULES = LearnedFrom("rules", None, (), ("BTC/USDT",), 900, 0)
OWN = (*STYLES, replace(STYLES[1], name="contrarian"))


def layers_for(styles):
    sizes = ((4, input_size(len(styles))), (len(styles), 4))
    return tuple((RANDOM.normal(size=size), RANDOM.normal(size=size[0])) for size in sizes)


LAYERS = layers_for(STYLES)


def test_policies_come_back_as_saved_and_oldest_first(tmp_path):
    save_policy(tmp_path, LAYERS, "4h", NOW + BAR, STYLES, RULES)
    save_policy(tmp_path, LAYERS, "4h", NOW, STYLES, RULES)

    policies, problems = load_policies(tmp_path, "4h", STYLES)

    assert ([policy.known_until for policy in policies], problems) == ([NOW, NOW + BAR], [])
    np.testing.assert_array_equal(policies[0].layers[1][0], LAYERS[1][0])


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:100], lambda text: text.replace("[[[[", "[[[[1,"), lambda text: text.replace("4h", "1h")],
)
def test_a_file_that_cannot_serve_is_named_and_left_out(tmp_path, damage):
    path = save_policy(tmp_path, LAYERS, "4h", NOW, STYLES, RULES)
    path.write_text(damage(path.read_text()))

    policies, [problem] = load_policies(tmp_path, "4h", STYLES)

    assert policies == []
    assert path.name in problem


@pytest.mark.parametrize(
    ("styles", "reason"),
    [
        (STYLES, "aggressive, contrarian, and the desk has conservative, neutral, aggressive"),
        ((*STYLES, replace(OWN[3], name="fader")), "and the desk has conservative, neutral, aggressive, fader"),
        ((*STYLES, replace(OWN[3], max_exposure=0.2)), "contrarian's max_exposure at 0.75, and the desk has 0.2"),
    ],
)
def test_a_policy_for_other_styles_is_refused_with_the_difference(tmp_path, styles, reason):
    save_policy(tmp_path, layers_for(OWN), "4h", NOW, OWN, RULES)

    policies, [problem] = load_policies(tmp_path, "4h", styles)

    assert policies == []
    assert problem.endswith(reason)
    assert len(load_policies(tmp_path, "4h", (*STYLES, replace(OWN[3], temperament="Fade it.")))[0]) == 1


def test_a_file_of_the_first_release_serves_the_built_in_styles_only(tmp_path):
    layers = [[matrix.tolist(), bias.tolist()] for matrix, bias in LAYERS]
    released = {"timeframe": "4h", "known_until": "2024-11-01T00:00:00Z", "layers": layers}
    (tmp_path / "gate-20241101T0000-0a1b2c3d.json").write_text(json.dumps(released))

    [policy], problems = load_policies(tmp_path, "4h", STYLES)

    assert (policy.version, problems) == ("20241101T0000-0a1b2c3d", [])
    assert "trained for the styles" in load_policies(tmp_path, "4h", OWN)[1][0]


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 8])
async def test_a_council_of_own_styles_uses_its_policy_and_names_the_one_that_it_sets_aside(tmp_path, count):
    styles = {style.name: {"enabled": False} for style in STYLES} | {f"own_{number}": {} for number in range(count)}
    settings = desk(council={"gate": "ppo", "policies": tmp_path, "styles": styles})
    own = save_policy(tmp_path, layers_for(styles_of(settings)), "4h", NOW - BAR, styles_of(settings), RULES)
    other = save_policy(tmp_path, LAYERS, "4h", NOW, STYLES, RULES)

    result = await run(settings, 3)

    names = ", ".join(settings.council.style_names)
    expected = [
        f"the policy {other.name} is not used: it was trained for the styles conservative, neutral, aggressive, "
        f"and the desk has {names}",
        f"gate policy {own.stem.removeprefix('gate-')} is in service",
    ]
    alerts = [event.message for event in result.journal.events if event.kind == "gate"]
    assert (alerts, result.errors) == (expected if count > 1 else [], {})
