"""The vote that makes one pitch out of several models' pitches."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from steadyhand.council.styles import Action, Pitch

MIN_CONFIDENCE = 0.6


def vote(ballots: Mapping[str, Pitch], weights: Mapping[str, float]) -> Pitch | None:
    """Returns the winning pitch, or None to abstain. `weights` has every voter, `ballots` those that replied."""
    answered = {model: ballots[model] for model in weights if model in ballots}
    if 2 * len(answered) <= len(weights):
        return None
    if len(weights) == 1:
        return next(iter(answered.values()))
    counted = {model: ballot for model, ballot in answered.items() if ballot.confidence >= MIN_CONFIDENCE}
    scores: dict[Action, float] = {}
    for model, ballot in counted.items():
        scores[ballot.action] = scores.get(ballot.action, 0.0) + ballot.confidence * weights[model]
    for action, score in scores.items():
        if 2 * score > sum(scores.values()) + 1e-12:
            agreeing = [ballot for ballot in counted.values() if ballot.action == action]
            surest = max(agreeing, key=lambda ballot: ballot.confidence)
            return replace(surest, confidence=round(fmean(ballot.confidence for ballot in agreeing), 9))
    return Pitch("HOLD", 0.0, "the models have no confident majority")
