"""The training loop."""

from collections.abc import Sequence
from dataclasses import replace

from gpuboost.engine.booster import Booster
from gpuboost.engine.callbacks import Callback, RecordHistory, time_limit
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.members import VALIDATION
from gpuboost.engine.resuming import inherit_rounds
from gpuboost.engine.stopping import EarlyStopping
from gpuboost.engine.totals import Totals
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord, amend_rounds, empty_history

# With no row to spare for validation, nothing can tell the members when to stop.
UNWATCHED_ROUNDS = 100
# Nor can a few new rows that are easy to tell apart.
ROWS_PER_NEW_ROUND = 3


def train(
    data: TrainData,
    config: TrainConfig,
    callbacks: Sequence[Callback] = (),
    progress: Callback | None = None,
) -> tuple[Ensemble, FitRecord]:
    """A whole fit. Call it within the `with` of the data's backend.

    `callbacks` see each round before the next begins, which costs a wait. `progress` may hear of
    rounds late, and cannot end the fit.
    """
    booster = Booster(data, config)
    record = _open_record(data, config, booster)
    stopping = EarlyStopping(data, config, booster, record)
    is_watched = callbacks or config.metric or config.time_limit
    callbacks = [RecordHistory(config.metric), stopping, time_limit, *callbacks]

    while booster.n_rounds < record.most_rounds:
        n_sure = min(record.most_rounds, stopping.earliest_end()) - booster.n_rounds
        latest = booster.boost_round(1 if is_watched else max(1, int(n_sure)))
        requests_to_stop = [callback(booster, record, latest) for callback in callbacks]
        if progress:
            progress(booster, record, latest)
        if any(requests_to_stop):
            break

    stopping.rewind(booster, record)
    return _finish(data, config, booster, record), record


def _open_record(data: TrainData, config: TrainConfig, booster: Booster) -> FitRecord:
    record = replace(
        data.record,
        learning_rate=config.learning_rate,
        most_rounds=config.n_rounds,
        pool=[*config.pool],
        probabilities=config.probabilities,
        history=empty_history(),
        starts={},
    )
    if config.bagging and config.checkpoint:
        n_rows = data.backend.comm.sum(len(data.examples.labels))
        record.most_rounds = min(
            config.n_rounds, booster.n_rounds + 1 + n_rows // ROWS_PER_NEW_ROUND
        )
    elif config.bagging and not data.has_validation:
        record.most_rounds = min(config.n_rounds, UNWATCHED_ROUNDS)
    if config.checkpoint:
        inherit_rounds(config.checkpoint, record, booster.losses)
    record.starts[booster.n_rounds] = booster.losses[: VALIDATION + 1]
    return record


def _finish(data: TrainData, config: TrainConfig, booster: Booster, record: FitRecord) -> Ensemble:
    """Make the predictions add up, and calibrate the model that results."""
    model = boosted = booster.model
    classes = data.examples.labels.classes
    if classes is not None and len(classes) == 1:  # the rounds have fitted only rounding errors
        return model.scaled(0.0)

    if (
        config.bagging
        and (earlier := config.checkpoint)
        and len(model.terms) == len(earlier.model.terms)
    ):
        record.history, record.unshifted = earlier.record.history, earlier.record.unshifted
        model = replace(model, terms=earlier.model.terms)  # with its own shift, and no new one
        return config.calibration(data, model, booster.members) if config.calibration else model

    totals = Totals(data, boosted, booster.model_scores, is_wanted=config.balances_totals)
    # A total that one runaway prediction has inflated is not worth spoiling the others for.
    if (shift := totals.shift()).any() and booster.shift(shift):
        model = boosted.shifted(shift)
        if len(booster.members) == 1:  # of several, the history is theirs and not the model's
            now = RecordHistory(config.metric).measure(booster)
            record.unshifted = {
                key: record.history[key][-1] for key in now if record.history.get(key)
            }
            record.history = amend_rounds(record.history, boosted.last_move, now)
    if config.calibration:
        model = config.calibration(data, model, booster.members)
    if model.steps != boosted.steps:  # by one factor, which moves the totals again
        factor = sum(model.steps) / sum(boosted.steps)
        model = replace(model, terms=boosted.terms).shifted(totals.shift(factor))
    return model
