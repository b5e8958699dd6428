"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all those of speed, and prints JSON."""

import sys
from collections.abc import Callable
from typing import Any

from benchmarks import (
    activity_cost,
    against_peers,
    audio_ranking,
    estimators,
    freshness,
    gate_power,
    interfaces,
    own_ranker,
    reading,
    real_logs,
    recommending,
    regret,
    serving,
    step_parts,
    trials,
    verdicts,
    warm_start,
    week,
)
from benchmarks.inputs import fresh
from benchmarks.measure import WORK, show

SPEED: dict[str, Callable[[], Any]] = {
    "prepare": against_peers.prepare,
    "reading": reading.every_input,
    "training": against_peers.training,
    "training-real": against_peers.training_on_the_real_slice,
    "cores": against_peers.cores,
    "training-7m": against_peers.training_with_7m_ids,
    "clicks-to-model": against_peers.clicks_to_model,
    "whole-1k": against_peers.whole_run_at_1k,
    "score": against_peers.score,
    "metrics": against_peers.metrics,
    "spectrograms": against_peers.spectrograms,
    "activity": activity_cost.activity_cost,
    "step-parts": lambda: step_parts.step_parts(fresh("step-parts")),
    "rank": serving.rank,
    "ports": serving.ports,
    "under-load": serving.under_load,
    "new-item": freshness.new_item,
    "recommend": recommending.recommend,
    "warm-start": warm_start.warm_start,
    "commands": interfaces.commands,
    "models": interfaces.models,
    "shapes": interfaces.shapes,
}
QUALITY: dict[str, Callable[[], Any]] = {
    "regret": lambda: regret.regrets(WORK / "regret"),
    "travel-questions": lambda: real_logs.travel_questions(WORK / "real"),
    "kuairand": lambda: real_logs.kuairand(WORK / "real"),
    "verdicts": lambda: verdicts.verdicts(WORK / "verdicts"),
    "estimators": estimators.known_propensities,
    "ordering": lambda: estimators.ordering(fresh("ordering")),
    "week": lambda: {f"{lost:.0%} lost": week.run_week(fresh("week"), lost_share=lost) for lost in (1.0, 0.6)},
    "gate": lambda: gate_power.gate_power(fresh("gate")),
    "replay-travel-questions": freshness.replay_travel_questions,
    "replay-news": freshness.replay_news,
    "own-ranker": lambda: own_ranker.regrets(WORK / "regret"),
    "own-ranker-travel-questions": lambda: own_ranker.travel_questions(fresh("own-ranker")),
    "weights": lambda: own_ranker.down_sampled(fresh("weights")),
    "trials": trials.simulated_trials,
    "audio-ranking": lambda: audio_ranking.run_world(fresh("audio-ranking")),
}

if __name__ == "__main__":
    benchmarks, names = SPEED | QUALITY, sys.argv[1:] or list(SPEED)
    if not set(names) <= set(benchmarks):
        sys.exit(f"Choose among: {' '.join(benchmarks)}")
    for name in names:
        show({name: benchmarks[name]()})
