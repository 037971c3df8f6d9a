"""Findings as HTML and as text."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from markupsafe import Markup

from loaderlens.model.finding import SEVERITIES, Finding
from loaderlens.model.text import clip
from loaderlens.render.markup import render
from loaderlens.text.grammar import counted

OPEN_FINDINGS = 3
MAX_FINDINGS = 30
MAX_TEXT = 2500
_WIDTH = 96


def tally(findings: Sequence[Finding]) -> str:
    """``1 error, 2 warnings``, or ``no findings``."""
    counts = Counter(finding.severity for finding in findings)
    parts = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    return ", ".join(parts) or "no findings"


def findings_html(
    findings: Sequence[Finding],
    links: Mapping[int, str] | None = None,
    unfolded: int = OPEN_FINDINGS,
) -> Markup:
    """A card for each finding. Notes, and all but the first `unfolded`, start folded.

    `links` adds "Show me" to the findings at those places: an anchor such as ``#batch-3``, or an
    empty string for a button that carries ``data-finding``.
    """
    return render(
        "templates/findings.html",
        findings=as_shown(findings[:MAX_FINDINGS]),
        left_out=max(len(findings) - MAX_FINDINGS, 0),
        open_findings=unfolded,
        links=links or {},
    )


def findings_text(findings: Sequence[Finding]) -> str:
    """The same for a terminal."""
    blocks = [_finding_text(finding) for finding in as_shown(findings[:MAX_FINDINGS])]
    if len(findings) > MAX_FINDINGS:
        blocks.append(f"{counted(len(findings) - MAX_FINDINGS, 'more finding')} in `.findings`.")
    return "\n\n".join(blocks)


def as_shown(findings: Sequence[Finding]) -> list[Finding]:
    """The findings with texts that fit a page, and with code that several share given once."""
    shown, given = [], set()
    for finding in findings:
        if finding.code and finding.code in given:
            finding = replace(finding, code="# The same code as above.", tried="")
        given.add(finding.code)
        shown.append(_bounded(finding))
    return shown


def _bounded(finding: Finding) -> Finding:
    return replace(
        finding,
        title=clip(finding.title, 300),
        message=clip(finding.message, MAX_TEXT),
        advice=clip(finding.advice, MAX_TEXT),
        code=clip(finding.code, 2 * MAX_TEXT),
        tried=clip(finding.tried, MAX_TEXT),
    )


def _finding_text(finding: Finding) -> str:
    def wrapped(text: str) -> list[str]:
        return [
            textwrap.fill(
                line,
                _WIDTH,
                initial_indent="  ",
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            for line in text.splitlines()
        ]

    lines = [f"{finding.severity.upper()} {finding.kind}: {finding.title}"]
    lines += wrapped(finding.message)
    lines += wrapped(finding.advice and f"Fix: {finding.advice}")
    if finding.code:
        lines.append(textwrap.indent(finding.code.rstrip(), "      "))
    lines += wrapped(finding.tried)
    return "\n".join(lines)
