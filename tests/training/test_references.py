"""References to user learners and policy files: their equality, pickling and conversion to plain strings."""

import pickle

import numpy as np
import pytest

import qscope
from qscope.evaluation.fixed_policy import PolicyFile, resolve_target_probs
from qscope.experiments.variants import build_variants
from qscope.game.worlds import BadInput, open_world
from qscope.storage.saves import read_save
from qscope.training.learner_registry import get_learner_class, load_user_learner
from qscope.training.run_config import RunConfig
from tests.agents.user.learners import PlainQ, write_learner_file

WORLD = open_world("random-walk")


def create_policy_file(name):
    return PolicyFile.from_action_probs(name, WORLD, np.tile([0.25, 0.75], (WORLD.n_states, 1)))


def test_reloaded_learner_equals_the_original_but_not_its_name(tmp_path):
    learner = load_user_learner(write_learner_file(tmp_path, PlainQ))
    reloaded = pickle.loads(pickle.dumps(learner))
    assert reloaded.learner_class is not learner.learner_class
    assert reloaded in {learner}
    assert learner != str(learner)
    with pytest.raises(BadInput, match="unknown learner"):
        RunConfig.from_world(WORLD, str(learner))


def test_user_learner_is_reported_and_saved_by_name(tmp_path):
    agent = qscope.train(WORLD, PlainQ, steps=10)
    assert type(agent.learner) is str and agent.learner == "PlainQ"
    saved_learner = read_save(agent.save(tmp_path / "run.qscope")).learner
    assert saved_learner == agent.run.learner_ref
    assert saved_learner.origin is None and not get_learner_class(saved_learner).can_learn
    assert qscope.train(resume=agent, learner=agent.learner, steps=20).steps == 20


def test_policy_file_survives_pickling_and_settings_hold_its_name():
    policy_file = create_policy_file("Right.py")
    config = RunConfig.from_world(WORLD, "td", overrides={"policy": policy_file})
    unpickled_config = pickle.loads(pickle.dumps(config))
    assert unpickled_config == config
    settings = unpickled_config.build_settings(WORLD)
    assert type(settings.policy) is str and settings.policy == "Right.py"
    assert np.array_equal(resolve_target_probs(WORLD, settings, unpickled_config.overrides), policy_file.action_probs)
    with pytest.raises(BadInput, match="'Right.py' has not been opened"):
        resolve_target_probs(WORLD, settings, {"policy": "Right.py"})


def test_varied_policy_file_is_labelled_by_name():
    policy_file = create_policy_file("Right.py")
    (variant,) = build_variants(WORLD, ["td"], {"policy": [policy_file]}, {})
    assert (variant.label, variant.varied_settings) == ("td policy=Right.py", {"policy": "Right.py"})
    assert variant.config.overrides["policy"] is policy_file
