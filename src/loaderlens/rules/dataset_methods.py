"""Errors that mean a method of the dataset is missing or of the wrong form."""

import re

from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.settings import LoaderSettings

_NOT_A_DATASET = {
    "type": "Pass an instance of your dataset, as in `MyDataset()`, and not the class itself.",
    "generator": (
        "A generator is not a dataset. Pass `list(generator)`, or put its code in the `__iter__` "
        "of a subclass of `IterableDataset`."
    ),
    "DataLoader": "This loader was given another loader. Give it the dataset: `other.dataset`.",
}
_STREAM = " If samples can only be read in order, subclass `IterableDataset` and write `__iter__`."


def method_advice(error: ErrorInfo, settings: LoaderSettings) -> str | None:
    """What to write, if the error is about the dataset itself and not about one sample."""
    name, text = settings.dataset, error.message
    if "iter() returned non-iterator" in text and settings.stream:
        return f"`{name}.__iter__` must give an iterator: use `yield`, or `return iter(samples)`."
    if settings.stream:
        return None
    if "should implement __getitem__" in text or text == f"'{name}' object is not subscriptable":
        advice = f"Give your dataset a `__getitem__(self, index)` that returns one sample.{_STREAM}"
        return _NOT_A_DATASET.get(name, advice)
    if re.match(rf"object of type '([\w.]+\.)?{re.escape(name)}' has no len\(\)", text):
        advice = f"Give `{name}` a `__len__(self)` that returns the number of samples.{_STREAM}"
        return _NOT_A_DATASET.get(name, advice)
    return None
