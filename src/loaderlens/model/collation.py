"""What was learnt about one batch while its samples were at hand."""

from msgspec import Struct


class SamplePreview(Struct, frozen=True):
    """A glimpse of one sample: a line of text, and a small PNG if it holds an image."""

    position: int
    text: str
    thumbnail: bytes | None = None


class BatchStudy(Struct, frozen=True):
    """The part of a batch's story that needs live values."""

    previews: tuple[SamplePreview, ...] = ()
