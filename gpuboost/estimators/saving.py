"""An estimator as a model file, and as the state of a pickle, which holds the same archive."""

import io
import pickle
from typing import Any

from gpuboost.estimators.catalogue import ESTIMATORS, EVERY_CLASS, LEARNERS, name_of
from gpuboost.estimators.consistency import check_attributes
from gpuboost.estimators.predictor import Predictor
from gpuboost.model.file.archive import Json, Reader, Writer
from gpuboost.model.file.checks import ModelFileError, one_of, reading, require, typed
from gpuboost.model.file.places import Place, describe, open_to_read, write_to
from gpuboost.model.file.reading import read_model
from gpuboost.model.file.values import UnsavableError, ValueReader, ValueWriter
from gpuboost.model.file.writing import write_model

# The keys of a pickle's state. Any other key is an attribute that travels by pickle itself.
ARCHIVE, OBJECTS = "gpuboost archive", "gpuboost objects"


def save(estimator: Predictor, path: Place) -> None:
    cls = type(estimator)
    if (name := name_of(cls)) is None:
        raise UnsavableError(f"the code of your own class {cls.__qualname__}")
    check_attributes(estimator)
    values = ValueWriter(Writer(), EVERY_CLASS, objects=None)
    parameters, attributes = {}, {}
    for key, value in vars(estimator).items():
        if key in ("_model", "_metadata_request"):
            continue
        try:
            written = values.write(value)
        except UnsavableError as error:
            if key != "cv":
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
        values = ValueReader(Reader(file), EVERY_CLASS, objects=())
        sections = values.arrays.sections
        name = one_of(sections["estimator"], ESTIMATORS, "estimator")
        estimator = values.instance(name, typed(sections["parameters"], dict))
        for key in typed(sections["attributes"], dict):
            require(_is_free(type(estimator), key), f"no attribute may be called {key!r:.60}")
        vars(estimator).update(_fitted_state(values))
        check_attributes(estimator)
    return estimator


def blank(name: str) -> Any:
    """Pickles call this by its module and name, so that the estimators' own modules can move."""
    return object.__new__(ESTIMATORS[name].cls)


def pickled_state(estimator: Predictor) -> dict[str, Any]:
    name = name_of(type(estimator))
    objects: list[Any] = []
    values = ValueWriter(Writer(), LEARNERS, objects)
    parameters: dict[str, Json] = {}
    attributes: dict[str, Json] = {}
    beside = {}
    for key, value in vars(estimator).items():
        # What a subclass's constructor made may share objects, which only pickle keeps shared.
        if key != "_model" and name is None and not key.endswith("_"):
            beside[key] = value
        elif key != "_model":
            section = parameters if name and key in ESTIMATORS[name].fields else attributes
            try:
                section[key] = values.write(value)
            except UnsavableError:
                beside[key] = value
    archive = _pack(estimator, values, parameters, attributes, compress=False)
    return beside | {ARCHIVE: archive, OBJECTS: objects}


def unpickled_state(state: dict[str, Any]) -> dict[str, Any]:
    """A parameter that the state lacks needs no entry, since its default is a class attribute."""
    beside = dict(state)
    with reading("The pickled model"):
        values = ValueReader(Reader(io.BytesIO(beside.pop(ARCHIVE))), LEARNERS, beside.pop(OBJECTS))
        return _section(values, "parameters") | _fitted_state(values) | beside


def _pack(
    estimator: Predictor, values: ValueWriter, parameters: Json, attributes: Json, *, compress: bool
) -> bytes:
    sections = {
        "estimator": name_of(type(estimator)),
        "parameters": parameters,
        "attributes": attributes,
        "model": write_model(estimator._model, values),
    }
    return values.arrays.pack(sections, compress=compress)


def _section(values: ValueReader, name: str) -> dict[str, Any]:
    return {key: values.read(value) for key, value in values.arrays.sections[name].items()}


def _fitted_state(values: ValueReader) -> dict[str, Any]:
    model = read_model(values.arrays.sections["model"], values)
    return _section(values, "attributes") | {"_model": model}


def _is_free(cls: type, key: str) -> bool:
    """Whether an attribute of this name leaves the class's methods and Python's hooks alone."""
    return not key.startswith("__") and not hasattr(cls, key)
