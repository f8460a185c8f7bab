import numpy as np
import pytest

from steadyhand.council.gates.policy_files import load_policies, save_policy
from steadyhand.council.gates.weights import INPUTS
from tests.support.council import BAR, NOW

RANDOM = np.random.default_rng(0)
LAYERS = ((RANDOM.normal(size=(4, INPUTS)), RANDOM.normal(size=4)), (RANDOM.normal(size=(3, 4)), RANDOM.normal(size=3)))


def test_policies_come_back_as_saved_and_oldest_first(tmp_path):
    save_policy(tmp_path, LAYERS, "4h", NOW + BAR)
    save_policy(tmp_path, LAYERS, "4h", NOW)

    policies, problems = load_policies(tmp_path, "4h")

    assert ([policy.known_until for policy in policies], problems) == ([NOW, NOW + BAR], [])
    np.testing.assert_array_equal(policies[0].layers[1][0], LAYERS[1][0])


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:100], lambda text: text.replace("[[[[", "[[[[1,"), lambda text: text.replace("4h", "1h")],
)
def test_a_file_that_cannot_serve_is_named_and_left_out(tmp_path, damage):
    path = save_policy(tmp_path, LAYERS, "4h", NOW)
    path.write_text(damage(path.read_text()))

    policies, [problem] = load_policies(tmp_path, "4h")

    assert policies == []
    assert path.name in problem
