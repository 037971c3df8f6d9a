"""One of torch's layers refused its input: by shape, by dtype, or by the numbers in it."""

from math import prod

from loaderlens.model.failure import Call, Code
from loaderlens.model.loop_failure import Cause, Layer, Side, Traced
from loaderlens.rules.loop import axes, edits
from loaderlens.rules.loop.others import made_by_model
from loaderlens.rules.loop.scene import Scene, described, shape_of
from loaderlens.rules.loop.sizes import short_batch
from loaderlens.rules.loop.unpacking import swapped_fields
from loaderlens.text.grammar import capital, counted

_CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long"}
_SOURCES = {"float64": "numpy, pandas and Python's floats are float64, and collation keeps that."}


def refused_by_layer(scene: Scene) -> Cause | None:
    call, given = scene.call, scene.input
    shape = shape_of(given)
    if call is None or call.sort != "module" or given is None or shape is None:
        return None
    wanted = axes.takes(call)
    if given.origin is None:
        return _of_unknown_origin(scene, call, given, wanted)
    if (
        wanted
        and wanted.size
        and not wanted.fits(shape)
        and not _is_unbatched(scene, wanted, shape)
    ):
        return _wrong_shape(scene, call, given, wanted)
    if "dtype" in scene.signs:
        return _wrong_dtype(scene, call, given)
    if (
        wanted
        and wanted.family == "norm"
        and prod(shape) == shape[1]
        and scene.error == "ValueError"
    ):
        return _one_sample(scene, call)
    if wanted and wanted.family == "recurrent":
        return _wrong_state(scene, call, shape)
    return None


def _of_unknown_origin(
    scene: Scene, call: Call, given: Traced, wanted: axes.Takes | None
) -> Cause | None:
    """The two sides can be shown even where the way back to a field is lost."""
    value, dtype = given.value, _weights_dtype(call)
    if value is None or value.shape is None or given.learned:
        return None
    held = Side("it was given", described(value))
    lost = "No loader's batch could be followed to this input, so no field is blamed."
    if wanted and wanted.size and not wanted.fits(value.shape) and not scene.signs:
        remedy = axes.remedy(wanted, value.shape, None)
        side = Side(f"`{call.name}` wants", wanted.text)
        return Cause(remedy.title, side, held, f"{remedy.because} {lost}".strip(), remedy.advice)
    if "dtype" in scene.signs and dtype not in ("", value.dtype):
        title = f"The input is {value.dtype}, and the model is {dtype}"
        return Cause(title, Side(f"`{call.name}` wants", dtype), held, lost, "Convert the input.")
    return None


def _is_unbatched(scene: Scene, wanted: axes.Takes, shape: tuple[int, ...]) -> bool:
    """A convolution takes a single sample too, and can then fail only on its dtype."""
    is_one = wanted.family == "convolution" and wanted.fits((1, *shape))
    return is_one and bool(scene.signs)


def _wrong_shape(scene: Scene, call: Call, given: Traced, wanted: axes.Takes) -> Cause:
    origin, located, shape = given.origin, scene.locate(given), shape_of(given)
    assert origin is not None and located is not None and shape is not None
    side, held = Side(f"`{call.name}` wants", wanted.text), scene.holds(given)
    if sized := [layer for layer in origin.layers if layer.sizes or "Adaptive" in layer.name]:
        return _after_other_layers(scene, given, wanted, sized[-1], side)

    def fits(other: tuple[int, ...]) -> bool:
        return wanted.fits(other) or (len(other) > 2 and prod(other[1:]) == wanted.size)

    if swapped := swapped_fields(scene, given, side, lambda other: fits(other.shape or ())):
        return swapped
    field = located.value
    if origin.changes and field and field.shape and wanted.fits(field.shape):
        change = origin.changes[-1]
        is_undone = change.method in (
            "view",
            "reshape",
            "flatten",
            "unsqueeze",
            "squeeze",
            "permute",
        )
        is_only_one = len(origin.changes) == 1 and is_undone
        return Cause(
            "The batch fitted the layer until the loop reshaped it",
            side,
            held,
            f"{capital(scene.named(located.field))} is {described(field)}, and "
            f"`{change.code.expression}` ({change.code.place}) changed it.",
            "Hand it over in the shape that the loader gives.",
            edits=(change.code.replaced(change.subject),) if is_only_one else (),
        )
    rows = 0 if located.part == "row" else scene.rows
    if rows == 1 == scene.feed.batch_size and shape[0] == 1 < shape[1] and wanted.fits(shape[1:]):
        return Cause(
            "The dataset gives whole batches, and the loader batches them again",
            side,
            held,
            "Even `batch_size=1` adds a dimension.",
            "Turn the loader's batching off.",
            field=located.field,
            edits=edits.with_keyword(scene.feed.made_at, "batch_size", "None"),
        )
    remedy = axes.remedy(wanted, shape, rows)
    fixed = edits.at_site(given, remedy.template) if remedy.template else ()
    if remedy.size:
        fixed = edits.resized(scene.loop.layer, 0, remedy.size)
    elif fixed and _weights_dtype(call) == "float32" and cast_to(given, "float32"):
        fixed = edits.at_site(given, remedy.template + cast_to(given, "float32"))
    return Cause(
        remedy.title, side, held, remedy.because, remedy.advice, field=located.field, edits=fixed
    )


def _after_other_layers(
    scene: Scene, given: Traced, wanted: axes.Takes, previous: Layer, side: Side
) -> Cause:
    """Only the width of a flattened map or sequence still depends on the samples' size."""
    shape, located = shape_of(given) or (), scene.locate(given)
    is_flattened = wanted.family == "linear" and len(shape) == 2 and bool(previous.sizes)
    own_widths = (previous.sizes[1], 2 * previous.sizes[1]) if previous.sizes else ()
    is_convolved = previous.name.startswith("Conv")
    if not is_flattened or located is None or (shape[1] in own_widths and not is_convolved):
        return made_by_model(scene, side, given, f"`{previous.name}` comes before it")
    field = f" is {located.value.form}, which" if located.value else ""
    return Cause(
        "The model was written for samples of another size",
        side,
        scene.holds(given),
        f"{capital(scene.named(located.field))}{field} leaves {shape[1]:,} numbers for each sample "
        "after the layers before it.",
        f"Build the layer for {shape[1]}, or have the dataset give samples of the size that the "
        "model was written for.",
        field=located.field,
        edits=edits.resized(scene.loop.layer, 0, shape[1]),
    )


def _weights_dtype(call: Call) -> str:
    return next((weight.dtype for weight in call.weights.values()), "")


def cast_to(given: Traced, dtype: str) -> str:
    """What to append to a tensor to give it this dtype. Bytes of an image are scaled too."""
    value = given.value
    if value is None or value.dtype == dtype or dtype not in _CASTS:
        return ""
    is_image = value.dtype == "uint8" and (value.maximum is None or value.maximum > 1)
    return f".{_CASTS[dtype]}()" + (" / 255" if is_image else "")


def cast_edits(scene: Scene, given: Traced, cast: str) -> tuple[Code, ...]:
    at_site = edits.at_site(given, "{}" + cast, keeps="dtype")
    field = scene.field_of(given) or ""
    return at_site or edits.in_dataset(scene.feed, field, "torch.as_tensor({})" + cast)


def _wrong_dtype(scene: Scene, call: Call, given: Traced) -> Cause | None:
    dtype, value, located = _weights_dtype(call), given.value, scene.locate(given)
    if value is None or located is None or not dtype or dtype == value.dtype:
        return None
    wanted = Side(f"`{call.name}` wants", f"{dtype}, as its weights are")
    if given.learned:
        return made_by_model(scene, wanted, given, "the model's layers differ in dtype")
    because = _SOURCES.get(value.dtype, "A layer converts nothing by itself.")
    advice = f"Convert it to {dtype}, here or where the dataset makes it."
    if value.dtype == "uint8":
        because = "These are raw bytes. No transform has converted them: one runs only if "
        because += "`__getitem__` calls it, and never on a dataset's `.data`."
        advice = f"Convert it to {dtype}, and scale 0 … 255 to 0 … 1, as `ToTensor` does."
    cast = cast_to(given, dtype)
    return Cause(
        f"{capital(scene.named(located.field))} is {value.dtype}, and the model is {dtype}",
        wanted,
        scene.holds(given, contents=value.dtype == "uint8"),
        because,
        advice,
        field=located.field,
        edits=cast_edits(scene, given, cast) if cast else (),
    )


def _one_sample(scene: Scene, call: Call) -> Cause:
    wanted = Side(f"in training, `{call.name}` wants", "at least 2 samples")
    if scene.is_short:
        return short_batch(scene, wanted)
    return Cause(
        "A batch of one cannot be normalised",
        wanted,
        Side("the batch has", "1 sample"),
        "It divides by the spread of the batch.",
        "To train, use a `batch_size` of 2 or more, with `drop_last=True`. To evaluate, call "
        "`model.eval()` first.",
        field="",
    )


def _wrong_state(scene: Scene, call: Call, shape: tuple[int, ...]) -> Cause | None:
    state = scene.loop.arguments.get("hx")
    value = state.value if state else None
    value = next(iter(value.children.values()), value) if value else None
    if value is None or value.shape is None or len(value.shape) != 3:
        return None
    is_batch_first = call.settings["batch_first"].text == "True"
    made_for = value.shape[1]
    if len(shape) == 2:
        return Cause(
            "The samples have no dimension of steps",
            Side(f"with a batched state, `{call.name}` wants", "3 dimensions"),
            scene.holds(scene.input or Traced("input")),
            advice="Give each sample the shape [steps, features].",
            field=scene.field_of(scene.input),
        )
    if made_for == shape[0 if is_batch_first else 1]:
        return None
    if not is_batch_first and made_for == shape[0]:
        built = scene.loop.layer.built[2:] if scene.loop.layer else ()
        return Cause(
            f"A loader puts the batch first, and this `{call.name}` expects it second",
            Side(f"`{call.name}` wants", "[steps, batch, features]"),
            scene.holds(scene.input or Traced("input")),
            advice="Build it with `batch_first=True`. Its output then has the batch first too.",
            field=scene.field_of(scene.input),
            edits=edits.with_keyword(built[0], "batch_first", "True") if built else (),
        )
    return Cause(
        "The hidden state was made for another batch size",
        Side("the state was made for", counted(made_for, "sample")),
        Side("the batch has", counted(scene.rows or shape[0], "sample")),
        advice="Make the state from the size of each batch, or pass none, which starts it at zero.",
        field="",
    )


def outside(traced: Traced, low: int, high: int, ignored: int | None = None) -> tuple[int, ...]:
    """The rows that hold a number beyond these two."""
    return tuple(
        position
        for position, ends in enumerate(traced.row_ranges)
        if any(end != ignored and not low <= end <= high for end in ends)
    )


def too_small(scene: Scene) -> Cause | None:
    given = next((each for each in scene.involved if each.origin and shape_of(each)), None)
    located = scene.locate(given)
    if "too-small" not in scene.signs or given is None or located is None:
        return None
    size = (
        f"{capital(scene.named(located.field))} is {located.value.form}." if located.value else ""
    )
    return Cause(
        "The samples are too small for this model",
        Side("the layer wants", "a map at least as large as its kernel"),
        scene.holds(given),
        f"{size} Each stride and pooling shrinks it.".strip(),
        "Resize the samples to what the model was written for, or use fewer such layers.",
        field=located.field,
    )
