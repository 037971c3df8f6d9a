"""A replayed batch as HTML and as text: the verdict, and then a card for each sample."""

import base64
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from markupsafe import Markup

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.text import clip, safe_repr, safe_str
from loaderlens.render.findings import findings_html, findings_text
from loaderlens.render.markup import render
from loaderlens.text.grammar import counted
from loaderlens.text.structures import outline
from loaderlens.text.units import worker_label
from loaderlens.values.containers import children
from loaderlens.values.non_finite import find_non_finite
from loaderlens.values.preview import preview
from loaderlens.values.structure.walk import describe
from loaderlens.values.thumbnail import thumbnail

MOST_CARDS = 16
_PICTURE_SIDE = 96
_MOST_FIELDS = 8
_WIDTH = 96


class Card(NamedTuple):
    position: int
    dataset_index: str
    text: str
    picture: str
    marks: list[str]


@dataclass(frozen=True)
class ReplayView:
    """`suspect` is the position that is most worth inspecting."""

    title: str
    exact: bool
    verdict: str
    reasons: Sequence[str]
    error: str
    batch: str
    cards: list[Card]
    left_out: int
    suspect: int | None

    @classmethod
    def of(
        cls,
        recording: Recording,
        fetch: int,
        *,
        samples: list[Any],
        batch: Any,
        indices: list[Any],
        error: BaseException | None,
        exact: bool,
        differs: bool,
        matches: Sequence[bool | None],
        reasons: Sequence[str],
    ) -> Self:
        marks = [_marks(sample) for sample in samples]
        for position, is_same in enumerate(matches):
            if is_same is False:
                marks[position].append("differs from the run")
        shown = sorted(range(len(samples)), key=lambda position: not marks[position])[:MOST_CARDS]
        suspect = shown[0] if shown else None
        returned = recording.samples.returned[recording.sample_rows(fetch)]
        if error is not None and exact and not returned.all():
            suspect = int(returned.argmin())
        if exact:
            verdict = "fails as it did in the run" if error else "bit for bit as in the run"
        else:
            verdict = "not as in the run" if differs else "not proved to be as in the run"
        return cls(
            title=place_of_fetch(recording, fetch),
            exact=exact,
            verdict=verdict,
            reasons=reasons,
            error="" if error is None else f"{type(error).__name__}: {safe_str(error, 1000)}",
            batch="" if error else clip(outline(describe(batch)), 300),
            cards=[
                Card(
                    position=position,
                    dataset_index=safe_repr(indices[position], 40) if indices else "",
                    text=clip(preview(position, samples[position]).text, 160),
                    picture=base64.b64encode(_picture(samples[position])).decode(),
                    marks=marks[position],
                )
                for position in sorted(shown)
            ],
            left_out=len(samples) - len(shown),
            suspect=suspect,
        )

    @property
    def footnote(self) -> str:
        parts = []
        if self.left_out:
            parts.append(f"{counted(self.left_out, 'more sample')} in `.samples`.")
        if self.suspect is not None:
            parts.append(f"`.inspect({self.suspect})` shows how that position's sample was made.")
        return " ".join(parts)


def _marks(sample: Any) -> list[str]:
    marks = []
    for path, nan, *infinities in find_non_finite(sample)[:_MOST_FIELDS]:
        counts = {"NaN": nan, "infinity": sum(infinities)}
        what = " and ".join(name for name, count in counts.items() if count)
        marks.append(f"{what} in {path}" if path else what)
    return marks


def _picture(sample: Any) -> bytes:
    fields = [sample, *(child for _, child in children(sample, _MOST_FIELDS))]
    pictures = (thumbnail(each, _PICTURE_SIDE) for each in fields)
    return next(filter(None, pictures), None) or preview(0, sample).thumbnail or b""


def place_of_fetch(recording: Recording, fetch: int) -> str:
    """``batch 3 of epoch 1, worker 0``."""
    fetches = recording.fetches
    batch, worker = int(fetches.batch[fetch]), int(fetches.worker[fetch])
    parts = [f"batch {batch}" if batch >= 0 else "an undelivered batch"]
    parts[0] += f" of epoch {fetches.epoch[fetch]}"
    if any(epoch.world_size > 1 for epoch in recording.epochs):
        parts.append(f"rank {fetches.global_rank[fetch]}")
    if worker >= 0:
        parts.append(worker_label(worker))
    return ", ".join(parts)


def sample_note(recording: Recording, fetch: int, is_same: bool | None) -> str:
    verdicts = {
        True: "replayed exactly",
        False: "replayed, and not as in the run",
        None: "replayed, with no fingerprint to compare",
    }
    return f"{place_of_fetch(recording, fetch)} ({verdicts[is_same]})"


def replay_html(view: ReplayView, findings: Sequence[Finding]) -> Markup:
    return render("replay/replay.html", view=view, findings=findings_html(findings, unfolded=1))


def replay_text(view: ReplayView, findings: Sequence[Finding]) -> str:
    head = [f"Replay of {view.title} · {view.verdict}"]
    head += [textwrap.fill(reason, _WIDTH) for reason in view.reasons]
    head.append(view.error or f"The batch: {view.batch}")
    lines = []
    for card in view.cards:
        index = f"index {card.dataset_index}  " if card.dataset_index else ""
        marks = "".join(f"  ! {mark}" for mark in card.marks)
        lines.append(f"{card.position:>4}  {index}{clip(card.text, 70)}{marks}")
    blocks = "\n".join(head), "\n".join(lines), view.footnote, findings_text(findings)
    return "\n\n".join(filter(None, blocks))
