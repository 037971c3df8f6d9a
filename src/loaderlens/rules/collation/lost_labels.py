"""A language model's labels that are missing, on padding or out of step, and a spoilt mask."""

from collections.abc import Callable, Iterator

from loaderlens.analysis.rows import rows_of_fetches
from loaderlens.model.collation import TokenLabels
from loaderlens.model.finding import Severity
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.text.grammar import counted

LOST_LABELS = Kind("lost-labels", Family.COLLATION, "warning")

_MANY_ROWS = 0.1


class _Seen:
    """The batches whose tokens were read, by their rows of `Fetches`."""

    def __init__(self, ctx: Context, batches: dict[int, TokenLabels]) -> None:
        self.ctx, self.batches = ctx, batches
        self.all = list(batches.values())
        self.first = self.all[0]
        self.read = f"In the {counted(len(batches), 'batch')} whose values were read"

    def finding(
        self,
        at_fault: Callable[[TokenLabels], object],
        severity: Severity,
        field: str | None,
        *,
        title: str,
        message: str,
        advice: str,
    ) -> Finding:
        fetches = [fetch for fetch, each in self.batches.items() if at_fault(each)]
        return self.ctx.finding(
            LOST_LABELS,
            severity=severity,
            title=title,
            message=message,
            advice=advice,
            field=field,
            rows=rows_of_fetches(self.ctx.recording, fetches),
        )


@rule(LOST_LABELS)
def lost_labels(ctx: Context) -> Iterator[Finding]:
    batches = {}
    for fetch, detail in ctx.analysis.sample_fields.details.items():
        # Format 1 kept the lost labels with the padding.
        earlier = (
            TokenLabels(
                p.field,
                p.labels,
                p.mask,
                "copy",
                lost=p.lost_labels,
                lost_id=p.value,
                pad_known=True,
            )
            for p in detail.padding
            if p.lost_labels
        )
        if tokens := detail.tokens or next(earlier, None):
            batches[fetch] = tokens
    if batches:
        seen = _Seen(ctx, batches)
        for check in (_spoilt_mask, _lost_ends, _labels_on_padding, _empty_rows, _shifted):
            yield from check(seen)


def _lost_ends(seen: _Seen) -> Iterator[Finding]:
    losing = [each for each in seen.all if each.lost]
    # Where padding was seen, it says which id pads; a guess from an unpadded batch gives way.
    padded = [each for each in seen.all if each.pad_known]
    if padded and not any(each.lost for each in padded):
        return
    if not losing or (not padded and 2 * len(losing) <= len(seen.all)):
        return
    first = next((each for each in losing if each.pad_known), losing[0])
    losing = [each for each in losing if each.lost_id == first.lost_id]
    which = "the pad id" if first.pad_known else "one id, which is likely the pad id"
    value = f" ({first.lost_id})" if first.lost_id else ""
    prompted = any(each.prompted for each in losing)
    by_mask = f"`batch{first.labels} = batch{first.ids}.masked_fill(batch{first.mask} == 0, -100)`"
    yield seen.finding(
        lambda each: each in losing,
        "note" if prompted and not padded else "warning",
        first.ids,
        title="Real tokens lost their labels",
        message=f"`{first.labels}` is switched off wherever `{first.ids}` equals {which}{value}. "
        f"{seen.read}, that also hit {counted(sum(each.lost for each in losing), 'token')} that "
        f"`{first.mask}` marks as real. If the pad token is also the end token, the model never "
        "learns to stop.",
        advice="Give the tokenizer a pad token of its own, or switch labels off by the mask: "
        f"{by_mask}{', before you switch off those of the prompt' if prompted else ''}.",
    )


def _labels_on_padding(seen: _Seen) -> Iterator[Finding]:
    faulty = [each for each in seen.all if each.on_padding]
    if not faulty:
        return
    first = faulty[0]
    if first.padded_apart:
        where = f"batch{first.labels} == tokenizer.pad_token_id"
    else:
        where = f"batch{first.mask} == 0"
    # A tagger's own loss often reads the mask.
    tags = first.relation == "other" and not first.padded_apart
    yield seen.finding(
        lambda each: each.on_padding,
        "warning" if first.conventional and not tags else "note",
        first.labels,
        title="Padding has labels",
        message=f"{seen.read}, {counted(sum(each.on_padding for each in faulty), 'position')} of "
        f"padding had a label in `{first.labels}`. The loss passes over -100 alone, whatever the "
        "mask says, so the model is trained to predict padding and the loss looks too good.",
        advice="Unless your own loss leaves padding out, switch those labels off in `collate_fn`: "
        f"`batch{first.labels} = batch{first.labels}.masked_fill({where}, -100)`.",
    )


def _empty_rows(seen: _Seen) -> Iterator[Finding]:
    empty, rows = sum(each.empty_rows for each in seen.all), sum(each.rows for each in seen.all)
    # A masked language model draws its labels, and a short row may get none.
    if not empty or any(each.relation == "other" for each in seen.all):
        return
    whole = sum(0 < each.rows == each.empty_rows for each in seen.all)
    nan = f" In {counted(whole, 'batch')} no row had one, which makes the loss NaN."
    yield seen.finding(
        lambda each: each.empty_rows,
        "warning" if whole or empty >= _MANY_ROWS * rows else "note",
        seen.first.labels,
        title="Some rows have no label",
        message=f"{seen.read}, `{seen.first.labels}` is -100 throughout {empty:,} of "
        f"{counted(rows, 'row')}, which teach the model nothing.{nan if whole else ''}",
        advice="Truncation may have cut off the answer, or the text that marks its start was not "
        "found. Raise the maximum length, shorten the prompt, or leave those samples out.",
    )


def _shifted(seen: _Seen) -> Iterator[Finding]:
    first, relations = seen.first, {each.relation for each in seen.all} - {"none"}
    if relations != {"next"} or not first.conventional:
        return
    in_trainer = any("transformers" in e.caller.libraries for e in seen.ctx.recording.epochs)
    yield seen.finding(
        lambda each: each.relation == "next",
        "warning" if in_trainer or first.mask else "note",
        first.labels,
        title="The labels are already shifted",
        message=f"{seen.read}, `{first.labels}` holds the next token of `{first.ids}`. A Hugging "
        "Face model shifts its `labels` itself, so they are shifted twice, and it learns to "
        "predict the token after the next.",
        advice="If the model computes the loss, make the labels a copy of the ids, with -100 on "
        "padding. If your own loss does not shift them, they are right as they are.",
    )


def _spoilt_mask(seen: _Seen) -> Iterator[Finding]:
    faulty = [each for each in seen.all if each.odd_in_mask]
    if faulty:
        yield seen.finding(
            lambda each: each.odd_in_mask,
            "warning",
            faulty[0].mask,
            title="The attention mask is not 0 and 1",
            message=f"{seen.read}, `{faulty[0].mask}` holds the pad id or a negative number in "
            f"{counted(sum(each.odd_in_mask for each in faulty), 'position')}. A model takes only "
            "0 for padding, so it attends to those.",
            advice="Pad the mask with 0: `pad_sequence(masks, batch_first=True, padding_value=0)`.",
        )
