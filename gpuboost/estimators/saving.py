"""An estimator as a model file, and as the state of a pickle, which holds the same archive."""

import copyreg
import io
import pickle
import sys
from contextlib import suppress
from dataclasses import fields
from functools import partial
from types import ModuleType
from typing import Any, Protocol, TypeVar

import numpy as np

from gpuboost import losses
from gpuboost.estimators import splitters
from gpuboost.learners.registry import LEARNERS
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.archive import Json, Reader, Writer
from gpuboost.model.file.checks import ModelFileError, one_of, reading, require, typed
from gpuboost.model.file.places import Place, describe, open_to_read, write_to
from gpuboost.model.file.reading import read_model
from gpuboost.model.file.record import check_record, read_record, take_format_1_record, write_record
from gpuboost.model.file.values import Known, UnsavableError, ValueReader, ValueWriter
from gpuboost.model.file.writing import write_model
from gpuboost.model.record import FitRecord

# The keys of a pickle's state. Any other key is an attribute that travels by pickle itself.
ARCHIVE, OBJECTS = "gpuboost archive", "gpuboost objects"

# With the learners, the only classes that a file can name. Both go by their public names.
ESTIMATORS: dict[str, Known] = {}
LOSSES = {name: Known(getattr(losses, name)) for name in losses.__all__}

# Format 1 pickles name any learner outside their archive by the module and class that it had then.
_FORMAT_1_LEARNERS = "tree library_tree random_tree pair_tree sloped_tree newton_tree layer linear"
for _name in [*_FORMAT_1_LEARNERS.split(), "fourier", "kernel", "perceptron"]:
    _module = sys.modules.setdefault(_path := f"gpuboost.learners.{_name}", ModuleType(_path))
    setattr(_module, _name.title().replace("_", "") + "Learner", LEARNERS[_name].cls)

Class = TypeVar("Class", bound=type[Any])


class Fitted(Protocol):
    """An estimator whose fitted attributes follow from a model and a record."""

    _model: Ensemble
    _record: FitRecord

    def set_fitted(self, model: Ensemble, record: FitRecord) -> None: ...

    def _fitted_attributes(self) -> dict[str, Any]: ...


def savable(cls: Class) -> Class:
    """Registers a public estimator. Its name then stays for good."""
    ESTIMATORS[cls.__name__] = Known(cls, [field.name for field in fields(cls)])
    return cls


def name_of(cls: type) -> str | None:
    """None for a user's subclass."""
    return next((name for name, known in ESTIMATORS.items() if known.cls is cls), None)


def blank(name: str) -> Any:
    """Pickles call this by its module and name, so that the classes' own modules can move."""
    return object.__new__((ESTIMATORS | LEARNERS)[name].cls)


def _reduce_learner(name: str, learner: Any) -> tuple[Any, ...]:
    return blank, (name,), vars(learner)


for _name, _known in LEARNERS.items():
    copyreg.pickle(_known.cls, partial(_reduce_learner, _name))


def save(estimator: Fitted, path: Place) -> None:
    cls = type(estimator)
    if (name := name_of(cls)) is None:
        raise UnsavableError(f"the code of your own class {cls.__qualname__}")
    _check(estimator)
    values = ValueWriter(Writer(), ESTIMATORS | LOSSES | LEARNERS, objects=None)
    parameters, attributes = {}, {}
    for key, value in _own_state(estimator).items():
        if key == "_metadata_request":
            continue
        try:
            written = values.write(splitters.as_data(value) if key == "cv" else value)
        except UnsavableError as error:
            if key != "scoring":
                raise UnsavableError(f"{error.args[0]} in {key}") from None
            written = repr(value)  # and not None, with which a later fit would quietly differ
        if key in ESTIMATORS[name].fields:
            parameters[key] = written
        elif _is_free(cls, key):
            attributes[key] = written
        else:
            raise UnsavableError(f"a replacement for {name}.{key}")
    write_to(path, _pack(estimator, values, parameters, attributes, compress=True))


def load(path: Place) -> Any:
    """The estimator that `model.save(path)` wrote. No code from the file is run.

    `path` may begin with `~`, or be a file that is open in binary mode, which is read to its end.

    Raises `ModelFileError` if the file is damaged, is not a model, or has a later format.
    """
    with open_to_read(path) as file, reading(describe(path)):
        if file.read(1) == pickle.PROTO:
            raise ModelFileError("it is a pickle. If you trust it, read it with pickle or joblib")
        values = ValueReader(Reader(file), ESTIMATORS | LOSSES | LEARNERS, objects=())
        sections = values.arrays.sections
        name = one_of(sections["estimator"], ESTIMATORS, "estimator")
        estimator = values.instance(name, typed(sections["parameters"], dict))
        if hasattr(estimator, "cv"):
            read = splitters.from_format_1 if values.arrays.format == 1 else splitters.from_data
            estimator.cv = read(estimator.cv)
        for key in typed(sections["attributes"], dict):
            require(_is_free(type(estimator), key), f"no attribute may be called {key!r:.60}")
        _restore(estimator, values, _section(values, "attributes"))
        _check(estimator)
    return estimator


def pickled_state(estimator: Fitted) -> dict[str, Any]:
    name = name_of(type(estimator))
    objects: list[Any] = []
    values = ValueWriter(Writer(), LEARNERS, objects)
    parameters: dict[str, Json] = {}
    attributes: dict[str, Json] = {}
    beside = {}
    for key, value in _own_state(estimator).items():
        section = parameters if name and key in ESTIMATORS[name].fields else attributes
        # What a subclass's constructor made may share objects, which only pickle keeps shared.
        if name or key.endswith("_"):
            with suppress(UnsavableError):
                section[key] = values.write(value)
        if key not in section:
            beside[key] = value
    archive = _pack(estimator, values, parameters, attributes, compress=False)
    return beside | {ARCHIVE: archive, OBJECTS: objects}


def unpickle(estimator: Fitted, state: dict[str, Any]) -> None:
    """A parameter that the state lacks needs no entry, since its default is a class attribute."""
    beside = dict(state)
    with reading("The pickled model"):
        values = ValueReader(Reader(io.BytesIO(beside.pop(ARCHIVE))), LEARNERS, beside.pop(OBJECTS))
        own = _section(values, "parameters") | _section(values, "attributes") | beside
        _restore(estimator, values, own)


def _own_state(estimator: Fitted) -> dict[str, Any]:
    """What does not follow from the model and the record: parameters, and users' attributes."""
    derived = estimator._fitted_attributes()

    def is_derived(key: str, value: Any) -> bool:
        return key in derived and (value is derived[key] or np.array_equal(value, derived[key]))

    own = {key: value for key, value in vars(estimator).items() if not is_derived(key, value)}
    del own["_model"], own["_record"]
    return own


def _pack(
    estimator: Fitted, values: ValueWriter, parameters: Json, attributes: Json, *, compress: bool
) -> bytes:
    sections = {
        "estimator": name_of(type(estimator)),
        "parameters": parameters,
        "attributes": attributes,
        "record": write_record(estimator._record, values),
        "model": write_model(estimator._model, values),
    }
    return values.arrays.pack(sections, compress=compress)


def _restore(estimator: Fitted, values: ValueReader, own: dict[str, Any]) -> None:
    sections = values.arrays.sections
    is_first_format = values.arrays.format == 1
    record = (
        take_format_1_record(own) if is_first_format else read_record(sections["record"], values)
    )
    estimator.set_fitted(read_model(sections["model"], values), record)
    vars(estimator).update(own)


def _section(values: ValueReader, name: str) -> dict[str, Any]:
    return {key: values.read(value) for key, value in values.arrays.sections[name].items()}


def _check(estimator: Fitted) -> None:
    check_record(estimator._record, estimator._model, has_rounds=hasattr(estimator, "history_"))


def _is_free(cls: type, key: str) -> bool:
    """Whether an attribute of this name leaves the model, methods and Python's hooks alone."""
    return not key.startswith("__") and key not in ("_model", "_record") and not hasattr(cls, key)
