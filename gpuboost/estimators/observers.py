"""Those who watch a fit: the user's metric and callbacks, and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from gpuboost.engine.booster import Round
from gpuboost.engine.history import Metric, summarise
from gpuboost.estimators import parameters

Callback: TypeAlias = Callable[[dict[str, Any]], object]
ShowLosses: TypeAlias = Callable[[float, float | None], None]

LONG_FIT_SECONDS = 3.0


@dataclass(frozen=True)
class Observers:
    metric: Metric | None
    callbacks: list[Callback]
    verbose: bool | None  # None leaves it to the length of the fit

    def want_to_stop(self, estimator: object, number: int, played: Round) -> bool:
        """Call every callback, even if an earlier one has asked to stop."""
        state = {"estimator": estimator, "iteration": number, **summarise(played)}
        answers = [callback(dict(state)) for callback in self.callbacks]
        return any(answers)

    @property
    def wants_progress(self) -> bool:
        return _has_audience() if self.verbose is None else self.verbose

    @contextmanager
    def progress(self, n_rounds: int, title: str) -> Iterator[ShowLosses]:
        """Yields the function that shows a round's losses."""
        if not self.wants_progress:
            yield lambda *_: None
            return
        from tqdm import tqdm

        def show(training_loss: float, validation_loss: float | None) -> None:
            text = f"loss {training_loss:.4g}"
            if validation_loss is not None:
                text += f", validation {validation_loss:.4g}"
            bar.set_postfix_str(text, refresh=False)
            bar.update()

        delay = 0 if self.verbose else LONG_FIT_SECONDS
        with tqdm(total=n_rounds, desc=title, unit="round", delay=delay, leave=not delay) as bar:
            yield show


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def read_observers(metric: Any, callbacks: Any, verbose: Any) -> Observers:
    if metric is not None and not callable(metric):
        parameters.refuse("eval_metric", "a function of (y, raw_scores)", metric)
    callbacks = [] if callbacks is None else callbacks
    if not parameters.is_sequence(callbacks) or not all(map(callable, callbacks)):
        parameters.refuse("callbacks", "a list of functions", callbacks)
    if parameters.is_integer(verbose):
        verbose = bool(verbose > 0)
    if verbose is not None:
        verbose = parameters.flag("verbose", verbose)
    return Observers(metric, list(callbacks), verbose)
