"""The progress bar."""

import sys
from typing import Any, Self

from gpuboost.engine.booster import Booster, Round
from gpuboost.estimators import parameters
from gpuboost.model.record import FitRecord

LONG_FIT_SECONDS = 3.0


class ProgressBar:
    """A `Callback`, for use in `with`. If `verbose` is None, it appears once a fit has run long."""

    def __init__(self, title: str, verbose: Any) -> None:
        if parameters.is_integer(verbose):
            verbose = bool(verbose > 0)
        self.is_wanted = _has_audience() if verbose is None else parameters.flag("verbose", verbose)
        self._title, self._delay = title, LONG_FIT_SECONDS if verbose is None else 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, booster: Booster, record: FitRecord, latest: Round) -> None:
        if self.is_wanted:
            self.show(latest, record.most_rounds)

    def show(self, latest: Round, most_rounds: int) -> None:
        from tqdm import tqdm

        if self._bar is None:
            total, delay = most_rounds - latest.iteration, self._delay
            self._bar = tqdm(
                total=total, desc=self._title, unit="round", delay=delay, leave=not delay
            )
        text = f"loss {latest.training_loss:.4g}"
        if latest.validation_loss is not None:
            text += f", validation {latest.validation_loss:.4g}"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
