"""The code that pads a field, and the second version of a `collate_fn`, which gives lengths."""

from collections.abc import Sequence

PAD_TO_LARGEST = """def pad_to_largest(tensors, value):
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors))]
    batch = tensors[0].new_full((len(tensors), *shape), value)
    for row, tensor in enumerate(tensors):
        batch[(row, *map(slice, tensor.shape))] = tensor
    return batch"""


def padded(tensors: str, value: int, *, sequences: bool) -> str:
    """`sequences` says that only dimension 0 varies, for which torch has a function."""
    if not sequences:
        return f"pad_to_largest({tensors}, {value})"
    return f"pad_sequence({tensors}, batch_first=True, padding_value={value})"


def size_in_sample(value: str, dims: Sequence[int], kinds: set[str]) -> str:
    """Code for the sizes that vary in `value`, which is of these kinds of node."""
    if kinds == {"opaque"}:
        return f"({value}.height, {value}.width)"
    if list(dims) == [0]:
        return f"len({value})"
    shape = f"np.shape({value})" if "sequence" in kinds else f"{value}.shape"
    sizes = ", ".join(f"{shape}[{dim}]" for dim in dims)
    return f"({sizes})" if len(dims) > 1 else sizes


def with_lengths(sizes: Sequence[str], *, pair: bool) -> str:
    """`pair` says that the batch is ``(x, y)``."""
    names = ["lengths", *(f"lengths_{number}" for number in range(2, len(sizes) + 1))]
    added = ", ".join(names)
    lines = [
        "# If you need the sizes before padding, use this one, and change the loop to:",
        f"#     for {'x, y' if pair else 'batch'}, {added} in loader:",
        "def collate_fn_with_lengths(samples):",
        *(
            f"    {name} = torch.tensor([{size} for s in samples])"
            for name, size in zip(names, sizes, strict=True)
        ),
        f"    return {'*' if pair else ''}collate_fn(samples), {added}",
    ]
    return "\n".join(lines)
