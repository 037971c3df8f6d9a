"""Whether one sample fails or all do, from the run itself and from a trial on a copy."""

from dataclasses import dataclass

from loaderlens.model.surroundings import Trial
from loaderlens.rules.failures.causes.scene import Extent
from loaderlens.text.grammar import counted, plural

_FEWEST_FOR_MOST = 5


@dataclass(frozen=True)
class Counts:
    """How many samples the run got and how many raised this error, and the trial that followed."""

    passed: int
    failed: int
    trial: Trial | None = None

    @property
    def extent(self) -> Extent:
        passed, failed = self.passed, self.failed
        if self.trial and self.trial.passed + self.trial.failed:
            passed, failed = self.trial.passed, self.trial.failed + 1
        if passed == 0 == self.passed:
            return "all" if failed > 1 else "unknown"
        return "all" if failed >= max(_FEWEST_FOR_MOST, 3 * passed) else "some"

    @property
    def is_by_chance(self) -> bool:
        return self.trial is not None and not (self.trial.failing or self.trial.together)

    def sentence(self) -> str:
        trial = self.trial
        tried = trial.passed + trial.failed + trial.failed_otherwise if trial else 0
        if trial is None or not tried:
            return self._of_the_run()
        others = f"{counted(tried, 'other sample')}, tried on a copy"
        if self.is_by_chance and not trial.failed:
            return "Fetched again on a copy, in a process of its own, it did not fail in this way."
        if trial.failed == tried and not self.passed:
            return f"All of {others}, failed in the same way, so it seems that every sample fails."
        if trial.passed == tried:
            return f"Of {others}, none failed."
        otherwise = f", and {trial.failed_otherwise} in another" if trial.failed_otherwise else ""
        return f"Of {others}, {trial.failed} failed in the same way{otherwise}."

    def _of_the_run(self) -> str:
        if self.passed:
            loaded = plural(self.passed, "was", "were")
            return f"{counted(self.passed, 'other sample')} {loaded} fetched without an error."
        if self.failed > 1:
            return f"All {self.failed:,} samples that were tried failed in this way."
        return "No sample was fetched before it, so all may fail."
