"""Noticing, in workflow code, that somebody has reset the workflow to an earlier point of its history."""

from temporalio import workflow


class ResetDetector:
    """Detects a reset by the new random seed that Temporal gives at that point. Make one when a workflow starts."""

    def __init__(self) -> None:
        self._seed, info = workflow.random_seed(), workflow.info()
        # A reset to the first task changes the seed before any code runs. The run's id tells of it, but differs in a
        # replay, so the patch's marker records the answer.
        has_new_id = info.original_execution_run_id not in ("", info.run_id)
        self._at_start = (has_new_id or workflow.unsafe.is_replaying()) and workflow.patched("reset-at-start")

    def was_reset(self) -> bool:
        return self._at_start or (workflow.random_seed() != self._seed and workflow.patched("reset-later"))
