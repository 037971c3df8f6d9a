"""Runs a post until it gives its error or a trace, and else tries the error alone."""

from collections.abc import Mapping
from dataclasses import replace

from loaderlens.apps.reproduce.attempt import Attempt, ChosenTrace, judge, source_at_hand
from loaderlens.apps.reproduce.runner import Runner
from loaderlens.fixes.reproduce.post import Post
from loaderlens.fixes.reproduce.script import Script, script_of, smallest_script
from loaderlens.fixes.reproduce.structure import statement_at
from loaderlens.model.finding import Finding
from loaderlens.rules.offers import patches_of

_MOST_ATTEMPTS = 5
_LEAST_SECONDS = 2
_SHARE_FOR_THE_POST = 0.8


def run_post(runner: Runner, post: Post, script: Script, fill: Mapping[str, str]) -> Attempt:
    """A statement that fails for a reason other than the asker's is left out of the next run."""
    attempts: list[Attempt] = []
    failed: set[str] = set()
    while True:
        attempt = judge(post, script, *runner.run(script.code, _SHARE_FOR_THE_POST))
        attempts.append(attempt)
        lines = attempt.outcome.lines
        if attempt.matches or not lines or (attempt.error_counts and not post.errors):
            break
        failed.add(statement_at(script.code, lines[0]))
        script = script_of(post, fill, failed)
        is_new = script.is_usable and script.code != attempt.script.code
        if not is_new or len(attempts) == _MOST_ATTEMPTS or runner.seconds_left < _LEAST_SECONDS:
            break
    best = max(attempts, key=_worth)
    for attempt in attempts[: attempts.index(best) + 1]:
        if attempt.is_blocked or (attempt.error and attempt is not best):
            best.script.missing.append(f"A line could not run here: {attempt.error}")
    return _proved(runner, post, best)


def run_smallest(runner: Runner, post: Post) -> Attempt | None:
    """Kept only if it does raise the post's error."""
    for error in post.errors:
        if (script := smallest_script(error)) and runner.seconds_left > 0:
            alone = replace(post, errors=[error], traceback="")
            attempt = judge(alone, script, *runner.run(script.code))
            if attempt.matches:
                return _proved(runner, alone, attempt)
    return None


def _proved(runner: Runner, post: Post, attempt: Attempt) -> Attempt:
    """An error's fix is proved by the whole script: a loader's own rerun leaves out the loop."""
    finding = next((each for each in attempt.faults if each.diff), None)
    if not (finding and finding.edit and attempt.error and runner.seconds_left > _LEAST_SECONDS):
        return attempt
    with source_at_hand(attempt.script.code):
        recordings = [*(each.recording for each in attempt.traces), None]
        patches = [patch for each in recordings for patch in patches_of(finding.edit, each)]
    code = next((patch.new for patch in patches if patch.diff == finding.diff), None)
    if code is None:
        return attempt
    after = judge(post, replace(attempt.script, code=code), *runner.run(code, _SHARE_FOR_THE_POST))
    is_new = {each.kind for each in after.faults} - {each.kind for each in attempt.faults}
    remains = finding.kind in {each.kind for each in after.faults}
    if after.error is not None:
        told = f"With this fix alone, the script raises `{after.error.type_name}`."
        proved = replace(finding, proof=None, evidence=told)
    elif is_new or remains or after.outcome.timed_out or after.outcome.crashed:
        return attempt
    else:
        told = "With this fix, the whole script was run again, and raised nothing."
        proved = replace(finding, proof="rerun", evidence=told)

    def updated(findings: list[Finding]) -> list[Finding]:
        return [proved if each is finding else each for each in findings]

    attempt.findings = updated(attempt.findings)
    attempt.traces = [ChosenTrace(t.recording, updated(t.findings)) for t in attempt.traces]
    return attempt


def _worth(attempt: Attempt) -> tuple[bool, ...]:
    has_trace = attempt.has_samples or (bool(attempt.traces) and attempt.error_counts)
    is_clear = attempt.error is None or attempt.error_counts
    return bool(attempt.matches), has_trace, is_clear
