"""An on-disk cache of the finished runs of incomplete comparisons, so that a repeated comparison resumes."""

import hashlib
import json
import logging
import shutil
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from qscope.agents.common.policy import Arrays
from qscope.core import directories
from qscope.core.mdp import RUNNING
from qscope.evaluation.fixed_policy import PolicyFile
from qscope.game.worlds import BadInput, World
from qscope.storage.files import atomic_write
from qscope.storage.fingerprints import Fingerprint, compute_runtime_digest
from qscope.training.learner_registry import UserLearnerRef
from qscope.training.run_state import BestAgent, Checkpoint, EvaluationRecord

from .results import Trial, VariantResult, find_best_trial
from .trials import FinishedRun

MAX_AGE_SECONDS = 30 * 24 * 3600
PROBE_STEPS = 100
_READ_ERRORS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
log = logging.getLogger("qscope")


def get_cache_directory() -> Path:
    return directories.get_data_directory() / "autosave" / "comparisons"


def _probe_world(world: World) -> str:
    """Return a digest of PROBE_STEPS seeded random steps."""
    generator = np.random.default_rng(0)
    digest = hashlib.sha256()
    state = world.sample_start(generator)
    for _ in range(PROBE_STEPS):
        state, reward, status = world.step(
            state, int(generator.choice(world.get_legal_actions(state))), generator.random()
        )
        digest.update(np.append(world.observe(state), (reward, status)).tobytes())
        if status != RUNNING:
            state = world.sample_start(generator)
    return digest.hexdigest()


def _compute_behaviour_digest(world: World) -> str | None:
    """Detect changed data that no source file names. None for a built-in world, or if the probe does not repeat."""
    if not world.capabilities.is_external or world.capabilities.is_slow:
        return None
    try:
        digest = _probe_world(world)
        return digest if digest == _probe_world(world) else None
    except BadInput:  # the runs will report it
        return None


def _add_world(fingerprint: Fingerprint, world: World) -> None:
    description = world.serialize()
    fingerprint.add_value(repr(description))
    fingerprint.add_named_files(description["settings"].get("env_args"))
    origin = world.origin
    if world.source_path:
        fingerprint.add_file(world.source_path)
    elif callable(origin):
        fingerprint.add_value(origin)
    elif str(origin).startswith("gym:"):
        import gymnasium

        module_name, _, env_id = str(origin).removeprefix("gym:").rpartition(":")
        specs = [spec for spec in gymnasium.registry.values() if env_id in (spec.id, spec.id.rpartition("-v")[0])]
        for spec in specs:
            if isinstance(spec.entry_point, str):
                fingerprint.add_module(spec.entry_point.partition(":")[0], Path.cwd(), include_submodules=True)
        fingerprint.add_module(module_name, Path.cwd(), include_submodules=True)
        fingerprint.add_value(specs)


def _create_fingerprint(result: VariantResult) -> Fingerprint:
    """Return a fingerprint of every input of a variant's runs except the seed."""
    config = result.variant.config
    settings = config.build_settings(result.world).dump_with_budget()
    fingerprint = Fingerprint()
    inputs = (compute_runtime_digest(), str(config.learner), settings, sorted(config.overrides), result.eval_episodes)
    fingerprint.add_value(repr(inputs))
    _add_world(fingerprint, result.world)
    if isinstance(policy := config.overrides.get("policy"), PolicyFile):
        fingerprint.add_value(policy.action_probs.tobytes())
    if isinstance(config.learner, UserLearnerRef):
        fingerprint.add_named_files(settings)
        if config.learner.file:
            fingerprint.add_file(config.learner.file)
        else:
            fingerprint.add_value(config.learner.origin)
    return fingerprint


def _write_archive(path: Path, header: Mapping[str, Any], groups: Mapping[str, Arrays | None]) -> None:
    arrays: dict[str, Any] = {
        f"{group}/{name}": array for group, members in groups.items() for name, array in (members or {}).items()
    }
    text = json.dumps(header, default=np.generic.item)
    with atomic_write(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def _read_archive(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    groups: dict[str, dict[str, Any]] = {}
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for key, array in archive.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = array
    return json.loads(groups["header"][""].tobytes()), groups


class RunCache:
    """The `RunStore` of one comparison. A variant's directory is named by the digest of its inputs.

    It holds every finished run's curve and evaluations, and the checkpoint of the best run only.
    """

    def __init__(self) -> None:
        self.directory = get_cache_directory()
        self.loaded_count = 0
        self.stored_count = 0
        self._fingerprints: dict[int, Fingerprint] = {}  # by the id of the variant
        self._behaviour_digests: dict[World, str | None] = {}
        self._paths: set[Path] = set()
        self._evaluation_adapter = TypeAdapter(EvaluationRecord)
        self._has_warned = False

    def load_runs(self, result: VariantResult) -> list[FinishedRun]:
        """Return the cached runs of `result.variant`. Only the best has a checkpoint."""
        if result.world not in self._behaviour_digests:
            self._behaviour_digests[result.world] = _compute_behaviour_digest(result.world)
        try:
            fingerprint = _create_fingerprint(result)
        except Exception as error:  # pickling the user's objects may raise anything
            self._warn_once(f"the inputs of {result.variant.label} cannot be hashed: {error}")
            return []
        fingerprint.add_value(self._behaviour_digests[result.world])
        self._fingerprints[id(result.variant)] = fingerprint
        trials = [trial for seed in result.seeds if (trial := self._read_trial(result, seed))]
        best = find_best_trial(trials)
        checkpoint = self._read_checkpoint(result, best.seed) if best else None
        # If the best trial has no stored checkpoint, it is run again.
        runs = [FinishedRun(trial, None) for trial in trials if trial is not best]
        if best and checkpoint:
            runs.append(FinishedRun(best, checkpoint))
        self.loaded_count += len(runs)
        return runs

    def store_run(self, result: VariantResult, run: FinishedRun) -> None:
        fingerprint = self._fingerprints.get(id(result.variant))
        if fingerprint is None:
            return
        if not fingerprint.is_current():
            self._warn_once(f"a file that {result.variant.label} uses changed during the comparison")
            return
        trial, checkpoint = run
        try:
            if checkpoint and result.best_run and result.best_run.seed == trial.seed:
                self._write_checkpoint(result, trial.seed, checkpoint)
            header = {
                "checks": [asdict(evaluation) for evaluation in trial.evaluations],
                "diverged": trial.has_diverged,
            }
            groups = {"trial": {"curve": trial.curve}, "parameters": trial.parameters}
            _write_archive(self._get_path(result, trial.seed, "trial"), header, groups)
        except BadInput as error:
            self._warn_once(str(error))
            return
        self.stored_count += 1
        for other in result.trials:
            if result.best_run and result.best_run.seed == trial.seed != other.seed:
                with suppress(OSError):
                    self._get_path(result, other.seed, "checkpoint").unlink()

    def delete_runs(self) -> None:
        """Delete this comparison's runs, once its results are safe elsewhere, and any over MAX_AGE_SECONDS old."""
        for path in self._paths:
            with suppress(OSError):
                path.unlink()
        for directory in {path.parent for path in self._paths}:
            with suppress(OSError):  # it holds other seeds
                directory.rmdir()
        for directory in self.directory.glob("[0-9a-f]" * 32):
            with suppress(OSError):
                if time.time() - directory.stat().st_mtime > MAX_AGE_SECONDS:
                    shutil.rmtree(directory)
        with suppress(OSError):
            self.directory.rmdir()

    def _warn_once(self, reason: str) -> None:
        if not self._has_warned:
            log.warning(f"some finished runs are not stored for resuming: {reason}")
        self._has_warned = True

    def _get_path(self, result: VariantResult, seed: int, content: str) -> Path:
        path = self.directory / self._fingerprints[id(result.variant)].get_digest() / f"{seed}-{content}.npz"
        self._paths.add(path)
        return path

    def _read_trial(self, result: VariantResult, seed: int) -> Trial | None:
        try:
            header, groups = _read_archive(self._get_path(result, seed, "trial"))
            evaluations = tuple(map(self._evaluation_adapter.validate_python, header["checks"]))
            trial = Trial(seed, groups["trial"]["curve"], evaluations, header["diverged"], groups.get("parameters"))
        except _READ_ERRORS:  # missing or corrupt, so the run is repeated
            return None
        if seed != result.seeds[0]:
            return replace(trial, parameters=None)
        return trial if trial.parameters or trial.has_diverged else None

    def _write_checkpoint(self, result: VariantResult, seed: int, checkpoint: Checkpoint) -> None:
        best = checkpoint.best
        best_header = asdict(best.evaluation) if best else None
        header = {"steps": checkpoint.steps, "seconds": checkpoint.seconds, "best": best_header}
        groups = {"state": checkpoint.state_dict, "best": best.parameters if best else None}
        _write_archive(self._get_path(result, seed, "checkpoint"), header, groups)

    def _read_checkpoint(self, result: VariantResult, seed: int) -> Checkpoint | None:
        try:
            header, groups = _read_archive(self._get_path(result, seed, "checkpoint"))
            best = (
                BestAgent(self._evaluation_adapter.validate_python(header["best"]), groups["best"])
                if header["best"]
                else None
            )
            return Checkpoint(header["steps"], header["seconds"], groups["state"], best)
        except _READ_ERRORS:
            return None
