"""What a cell and a terminal show for a tuning."""

import math
import textwrap

from loaderlens.model.text import printable
from loaderlens.model.tuning import Setting, TuneRecord
from loaderlens.render.marks import Mark, Track
from loaderlens.render.markup import framed, render
from loaderlens.render.time_spent import Bars
from loaderlens.text.grammar import counted
from loaderlens.text.units import duration

_ENDINGS = {
    "max_seconds": "The search stopped at `max_seconds`, so a faster setting may be left.",
    "interrupt": "The search was interrupted, so a faster setting may be left.",
}


def setting_name(setting: Setting) -> str:
    parts = {
        counted(setting.num_workers, "worker"): True,
        "persistent": setting.persistent_workers,
        f"prefetch {setting.prefetch_factor}": setting.prefetch_factor != 2,
        "one thread each": setting.one_thread,
        "pinned": setting.pin_memory,
    }
    return ", ".join(name for name, applies in parts.items() if applies)


def verdict(record: TuneRecord) -> str:
    given = record.seconds(record.given)
    if given == math.inf:
        return "Nothing was timed. Allow a larger `max_seconds`."
    if record.best != record.given:
        return (
            f"{record.speedup:.1f} times as fast with {setting_name(record.best)}: an epoch takes "
            f"{duration(record.seconds(record.best))} in place of {duration(given)}."
        )
    if record.keeps_up(record.given):
        return (
            f"Loading is not the limit: the loop's steps take {duration(record.floor)} of an "
            f"epoch's {duration(given)}. Keep your settings."
        )
    return "Keep your settings: none that was tried is faster by more than the noise."


def remarks(record: TuneRecord) -> list[str]:
    best, given = record.best, record.given
    said = {
        _ENDINGS.get(record.ending, ""): record.ending in _ENDINGS,
        "With these, loading is no longer the limit.": best != given and record.keeps_up(best),
        "A shorter bar lost because its gain is small, or within the noise.": any(
            record.seconds(each) < 0.98 * record.seconds(best) for each in record.timings
        ),
        "Another number of workers gives the same samples in each batch, but other random draws "
        "within them, and what a worker stores in the dataset stays in that worker.": (
            best.num_workers != given.num_workers
        ),
        "Persistent workers do not see changes that you make to the dataset between epochs, and "
        "change the order of later shuffles.": best.persistent_workers > given.persistent_workers,
        "The loop was taken to need no time. Pass `step_time` to learn whether loading is its "
        "limit.": not record.floor,
    }
    problems = [
        f"With {setting_name(setting)}, the loader failed: {timing.problem}"
        for setting, timings in record.timings.items()
        for timing in timings
        if timing.problem
    ]
    return [*(text for text, applies in said.items() if applies), *record.limits, *problems]


def tune_bars(record: TuneRecord) -> Bars:
    timed = [each for each in sorted(record.timings) if record.seconds(each) < math.inf]
    whole = max(map(record.seconds, timed), default=0) or 1
    tracks = []
    for setting in timed:
        times, seconds = record.times(setting), record.seconds(setting)
        roles = {"yours": record.given, "best": record.best}
        role = "".join(f" ({name})" for name, holder in roles.items() if holder == setting)
        spread = f" ({duration(min(times))} to {duration(max(times))})" if times[1:] else ""
        mark = Mark("collate" if setting == record.best else "fetch", 0, seconds / whole)
        tracks.append(Track(setting_name(setting) + role, [mark], duration(seconds) + spread))
    cores = counted(record.cores, "core")
    return Bars(tracks, whole, f"An epoch with its start, on {cores}. Shorter is better.")


def tune_html(record: TuneRecord, code: str) -> str:
    parts = {"verdict": verdict(record), "remarks": remarks(record), "bars": tune_bars(record)}
    return framed(render("tune/tune.html", code=code, **parts))


def tune_text(record: TuneRecord, code: str) -> str:
    bars = tune_bars(record)
    width = max((len(track.name) for track in bars.tracks), default=0)
    lines = [f"  {track.name:{width}}  {track.note}" for track in bars.tracks]
    blocks = [
        textwrap.fill(verdict(record), 96),
        textwrap.indent(code, "    "),
        "\n".join([bars.caption, *lines]) if lines else "",
        "\n".join(textwrap.fill(remark, 96) for remark in remarks(record)),
    ]
    return printable("\n\n".join(filter(None, blocks)))
