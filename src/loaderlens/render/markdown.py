"""A short report to paste into a question or a bug report."""

import re

from loaderlens.analysis.analysis import Analysis
from loaderlens.model.finding import Finding, notable
from loaderlens.model.text import without_controls
from loaderlens.render.findings import as_shown, proof_words
from loaderlens.render.pictures import leading_pictures
from loaderlens.render.shapes import shapes_text
from loaderlens.render.verdict import caveats, error_text, headline, loader_line
from loaderlens.render.workers import workers_text
from loaderlens.text.grammar import counted

MAX_FINDINGS = 10
_CODE_SPAN = re.compile(r"(`[^`\n]+`)")
_SPECIAL = re.compile(r"[\\`*_\[\]<>$&|~#@]")


def to_markdown(analysis: Analysis) -> str:
    """Versions, the loader's settings, samples per worker, shapes and findings."""
    recording, findings = analysis.recording, notable(analysis.findings)
    summary = " · ".join(headline(analysis))
    versions = ", ".join(f"{name} {version}" for name, version in recording.about.versions.items())
    blocks = [f"**{_escaped(recording.settings.dataset)}** · {summary}", _escaped(versions)]
    blocks += map(prose, caveats(recording))
    if pictures := leading_pictures(analysis):
        settings = pictures.view.epoch.settings
        facts = ["iterable-style dataset" if settings.stream else "map-style dataset"]
        if settings.num_workers and settings.start_method:
            facts.append(f"workers started by {settings.start_method}")
        where = pictures.view.name and f" ({pictures.view.name})"
        blocks += [
            fenced(f"# {', '.join(facts)}\n{loader_line(settings)}", "python"),
            f"Samples per worker{where}:",
            fenced(workers_text(pictures.workers)),
            f"Shape of each batch{where}:",
            fenced(shapes_text(pictures.shapes)),
        ]
    for finding in as_shown(findings[:MAX_FINDINGS]):
        blocks += finding_blocks(finding)
    if len(findings) > MAX_FINDINGS:
        blocks.append(f"{counted(len(findings) - MAX_FINDINGS, 'more finding')} left out.")
    if recording.error:
        blocks += ["The loader raised:", fenced(error_text(recording.error, brief=True))]
    return without_controls("\n\n".join(block for block in blocks if block)) + "\n"


def finding_blocks(finding: Finding) -> list[str]:
    title = prose(" ".join(finding.title.split()))
    return [
        f"**{finding.severity.capitalize()}: {title}** (`{finding.kind}`)",
        prose(finding.message),
        finding.advice and f"Fix: {prose(finding.advice)}",
        fenced(finding.diff, "diff")
        if finding.diff
        else finding.code and fenced(finding.code, "python"),
        "" if finding.alternative and finding.diff else prose(finding.tried),
        prose(proof_words(finding)),
    ]


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def prose(text: str) -> str:
    """Escape all but the code spans, so that no text becomes a link, a tag or a formula."""
    parts = _CODE_SPAN.split(text)
    return "".join(part if number % 2 else _escaped(part) for number, part in enumerate(parts))


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
