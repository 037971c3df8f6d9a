"""A seeded shuffle that another loader moved, through torch's global generator."""

from collections.abc import Iterator
from itertools import pairwise

from loaderlens.analysis.epochs import by_rank, delivered_rows
from loaderlens.model.epoch import Epoch
from loaderlens.rules import Context, Finding, rule
from loaderlens.rules.fetching.order import SAME_ORDER
from loaderlens.text.grammar import counted

_FEWEST_INDICES = 8
"""Fewer could come in the same order by luck."""


@rule(SAME_ORDER)
def moved_shuffle(ctx: Context) -> Iterator[Finding]:
    """Two epochs had one order, so one seed, and yet the epochs after them did not."""
    settings = ctx.settings
    if settings.has_generator or not any("RandomSampler" in s.name for s in settings.samplers):
        return
    for epochs in by_rank(ctx.recording.epochs):
        earliest: dict[bytes, tuple[Epoch, Epoch]] = {}
        for epoch, following in pairwise(epochs):
            if not (epoch.whole and following.whole):
                continue
            if len(delivered_rows(ctx.recording, epoch)) < _FEWEST_INDICES:
                continue
            twin, after_twin = earliest.setdefault(_order(ctx, epoch), (epoch, following))
            then = after_twin.global_seeds - twin.global_seeds - 1
            now = following.global_seeds - epoch.global_seeds - 1
            if then != now and _order(ctx, after_twin) != _order(ctx, following):
                yield ctx.finding(
                    SAME_ORDER,
                    severity="note",
                    title="Another loader moves this one's shuffle",
                    message=f"Epochs {twin.epoch} and {epoch.epoch} had the same order, but "
                    f"epochs {after_twin.epoch} and {following.epoch} did not. Other loaders "
                    f"began {counted(then, 'pass')} between {twin.epoch} and "
                    f"{after_twin.epoch}, and {now:,} between {epoch.epoch} and "
                    f"{following.epoch}. Every `iter(loader)`, shuffled or not, draws a seed from "
                    "torch's global generator, from which this loader also shuffles.",
                    advice="Give this loader a generator of its own, as "
                    "`generator=torch.Generator().manual_seed(0)`, and seed that where you call "
                    "`torch.manual_seed`.",
                )
                return


def _order(ctx: Context, epoch: Epoch) -> bytes:
    return ctx.recording.samples.index[delivered_rows(ctx.recording, epoch)[:256]].tobytes()
