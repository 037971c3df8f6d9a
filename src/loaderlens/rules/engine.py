"""Runs rules, so that the crash of one costs only its own findings."""

from collections.abc import Iterable

from loaderlens.analysis.analysis import Analysis
from loaderlens.model.finding import Finding, worst_first
from loaderlens.model.recording import Recording
from loaderlens.model.text import safe_str
from loaderlens.rules import catalogue
from loaderlens.rules.context import Check, Context, Rule
from loaderlens.rules.failures.exceptions import unexplained_error
from loaderlens.rules.failures.not_traced import NOT_TRACED
from loaderlens.rules.loop.rule import unexplained_exception
from loaderlens.rules.offers import offered


def analyse(recording: Recording) -> Analysis:
    """The facts of a recording, with all the rules behind its `findings`."""
    return Analysis(recording, find_all)


def find_all(analysis: Analysis, *, strict: bool = False) -> list[Finding]:
    """Every finding, worst first. With `strict`, a rule's crash is raised, as tests want."""
    findings = run_rules(analysis, catalogue.RULES, strict=strict)
    explained = any(finding.severity == "error" for finding in findings)
    ctx = Context(analysis)
    if not explained and (finding := unexplained_error(ctx) or unexplained_exception(ctx)):
        findings += offered([finding], analysis.recording)
    return worst_first(findings)


def run_rules(analysis: Analysis, rules: Iterable[Rule], *, strict: bool = False) -> list[Finding]:
    ctx = Context(analysis)
    findings: list[Finding] = []
    for rule in rules:
        try:
            findings += offered(rule.check(ctx), analysis.recording)
        except Exception as error:
            if strict:
                raise
            findings.append(_rule_failed(ctx, rule.check, error))
    return worst_first(findings)


def _rule_failed(ctx: Context, check: Check, error: Exception) -> Finding:
    name = f"{check.__module__.removeprefix(f'{__package__}.')}.{check.__name__}"
    return ctx.finding(
        NOT_TRACED,
        title="A check could not run",
        message=f"The check `{name}` failed with `{type(error).__name__}: {safe_str(error, 200)}`, "
        "so what it looks for may have gone unnoticed. The other checks ran.",
        advice="This is a fault in loaderlens, not in your loader. Please report it.",
    )
