"""The rounds of a fit as they are played, and what is recorded of each."""

from dataclasses import replace

from gpuboost.arrays import Array
from gpuboost.backend import Backend
from gpuboost.boosting import VALIDATION, Booster, Round
from gpuboost.estimators.history import History, Metric, fill_gaps, record_metric, record_round
from gpuboost.estimators.predictor import by_row
from gpuboost.model.ensemble import Ensemble
from gpuboost.stopping import BestRound


class Run:
    """Adds rounds to `start`, and keeps `history` and `best` up to date."""

    def __init__(self, start: Ensemble, history: History, best: BestRound) -> None:
        self._start, self._history, self._best = start, history, best
        self._terms, self._steps = [*start.terms], [*start.steps]
        self.held_out: Array | None = None  # the validation scores after the last round in `kept`

    @property
    def kept(self) -> range:
        """The rounds that make the model, if the fit ends now."""
        return range(self._best.last_kept(len(self._terms) - 1) + 1)

    def model(self) -> Ensemble:
        return replace(self._start, terms=tuple(self._terms), steps=tuple(self._steps))

    def play(self, backend: Backend, booster: Booster, metric: Metric | None) -> Round:
        number = len(self._terms)
        played = booster.play(number)
        self._terms.append(played.term)
        self._steps.append(played.step)
        self._best.record(number, played.validation_loss)
        if played.validation_loss is not None and number in self.kept:
            self.held_out = booster.scores(VALIDATION)
        record_round(self._history, played)
        if metric is not None:
            scores = backend.to_host([booster.scores(i) for i in range(len(booster.targets))])
            record_metric(self._history, metric, booster.targets, [*map(by_row, scores)])
        fill_gaps(self._history)
        return played
