"""Every exercise, by the name that its notebook passes to `check`."""

from loaderlens.workshop.exercises import batching, mysteries, workers

EXERCISES = batching.EXERCISES | workers.EXERCISES | mysteries.EXERCISES
