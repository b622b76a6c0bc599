"""The rounds of a fit as they are played, and what is recorded of each."""

from dataclasses import replace

from gpuboost.backend import Backend
from gpuboost.engine.booster import Booster, Round
from gpuboost.engine.history import (
    PARTS,
    History,
    Metric,
    empty_history,
    fill_gaps,
    record_metric,
    record_round,
)
from gpuboost.engine.stopping import BestRound
from gpuboost.estimators.predictor import by_row
from gpuboost.model.ensemble import Ensemble


class Run:
    """Adds rounds to `start`, and keeps `history` and `best` up to date."""

    def __init__(self, start: Ensemble, history: History, best: BestRound) -> None:
        self._start, self._history, self._best = start, history, best
        self._terms, self._steps = [*start.terms], [*start.steps]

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
        if self._best.patience is not None and number in self.kept:
            booster.mark()
        record_round(self._history, played)
        _record_metric(self._history, backend, booster, metric)
        fill_gaps(self._history)
        return played

    def end(self, booster: Booster) -> Ensemble:
        """The model of the rounds that are kept, to which the booster goes back."""
        model = self.model().keep(self.kept)
        if len(model.terms) < len(self._terms):
            booster.rewind(model)
        return model


def measure(backend: Backend, booster: Booster, metric: Metric | None) -> dict[str, float]:
    """What `history_` would record of the booster's scores as they are now."""
    measured = empty_history()
    for part, loss in zip(PARTS, booster.losses, strict=False):
        measured[f"{part}_loss"].append(loss)
    _record_metric(measured, backend, booster, metric)
    return {key: values[0] for key, values in measured.items() if values}


def _record_metric(
    history: History, backend: Backend, booster: Booster, metric: Metric | None
) -> None:
    if metric is not None:
        scores = backend.to_host([booster.scores(i) for i in range(len(booster.targets))])
        record_metric(history, metric, booster.targets, [*map(by_row, scores)])
