"""Which loaders are trained on and which are evaluated, and what was stored about each."""

from typing import Literal

from loaderlens.model.events import Origins
from loaderlens.model.recording import Recording
from loaderlens.model.splits import DatasetOrigins, words_of

Role = Literal["trained", "evaluated"]


def name_of(recording: Recording) -> str | None:
    return next((epoch.caller.name for epoch in recording.epochs if epoch.caller.name), None)


def role_of(recording: Recording) -> Role | None:
    """By what the loop did, and then by name. The training set under `no_grad` has neither role."""
    epochs, name = recording.epochs, (name_of(recording) or "").lower()
    if not epochs:
        return None
    if recording.about.driver == "trace":
        return "trained" if name.startswith("train") else "evaluated"
    if any(epoch.optimizer_steps for epoch in epochs):
        return "trained" if "train" in name or not name else None
    without_grad = not any(epoch.caller.grad_enabled for epoch in epochs)
    if "train" in name:
        return "trained" if name.startswith("train") and not without_grad else None
    return "evaluated" if name or without_grad else None


def is_held_out(recording: Recording) -> bool:
    """Whether its name says so. Any other loader may go over training data on purpose."""
    words = words_of(name_of(recording) or "")
    return bool(words) and not any(word.startswith(("train", "predict")) for word in words)


def origins_of(recording: Recording) -> DatasetOrigins:
    return next((event.origins for event in recording.events_of(Origins)), DatasetOrigins())


def controls_named(recording: Recording, name: str) -> list[Recording]:
    return [each.recording for each in recording.controls if each.name == name and each.recording]
