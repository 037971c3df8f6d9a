"""Findings as HTML and as text."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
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
    fixes: Collection[int] | None = None,
) -> Markup:
    """A card for each finding. Notes, and all but the first `unfolded`, start folded.

    `links` adds "Show me" to the findings at those places: an anchor such as ``#batch-3``, or an
    empty string for a button that carries ``data-finding``. With `fixes`, every fix has a button
    that copies it, and those at these places one that tries it.
    """
    return render(
        "templates/findings.html",
        findings=as_shown(findings[:MAX_FINDINGS]),
        left_out=max(len(findings) - MAX_FINDINGS, 0),
        open_findings=unfolded,
        links=links or {},
        fixes=fixes,
        copies=[finding.patched or finding.code for finding in findings[:MAX_FINDINGS]],
        diff_lines=diff_lines,
        proof_words=proof_words,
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
        if finding.diff and finding.diff in given:
            finding = replace(finding, code="# The same change as above.", diff="", tried="")
        given |= {finding.code, finding.diff}
        shown.append(_bounded(finding))
    return shown


def proof_words(finding: Finding) -> str:
    """How far the fix was proved."""
    if finding.evidence:
        return f"Proved. {finding.evidence}" if finding.proof == "rerun" else finding.evidence
    return "This change has not been run." if finding.diff and not finding.proof else ""


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with its role. The header becomes the name of the file, and each hunk its line."""
    shown, file = [], ""
    lines = diff.removesuffix("\n").split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith("--- ") and following.startswith("+++ "):
            file = line[4:]
        elif start := re.match(r"@@ -(\d+)", line):
            shown.append(("place", f"{file}, line {max(int(start[1]), 1)}"))
        elif line != f"+++ {file}":
            shown.append(({"+": "added", "-": "removed"}.get(line[:1], "kept"), line))
    return shown


def _bounded(finding: Finding) -> Finding:
    return replace(
        finding,
        title=clip(finding.title, 300),
        message=clip(finding.message, MAX_TEXT),
        advice=clip(finding.advice, MAX_TEXT),
        code=clip(finding.code, 2 * MAX_TEXT),
        diff=clip(finding.diff, 4 * MAX_TEXT),
        evidence=clip(finding.evidence, MAX_TEXT),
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
    if finding.diff or finding.code:
        lines.append(textwrap.indent((finding.diff or finding.code).rstrip(), "      "))
    lines += wrapped("" if finding.alternative and finding.diff else finding.tried)
    lines += wrapped(proof_words(finding))
    return "\n".join(lines)
