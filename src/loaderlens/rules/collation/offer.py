"""What to say about a generated `collate_fn`: which value pads each field, and what is in doubt."""

from collections.abc import Mapping

from loaderlens.analysis.rows import grouped
from loaderlens.model.collation import Role
from loaderlens.text.grammar import join

_PADS: dict[Role, str] = {
    "values": "It pads {} with 0.",
    "ids": "It pads {} with 0; put your tokenizer's `pad_token_id` there if that differs.",
    "input": "It takes {} for the model's input, which the samples cannot prove, and pads with 0. "
    "Put your padding id there if that differs, or -100 if these are labels.",
    "mask": "It pads {} with 0, as a mask.",
    "inverse-mask": "It pads {} with 1.",
    "labels": "It takes {} for labels, and pads with -100, which `cross_entropy` ignores. Any "
    "other loss or metric must leave those out.",
    "unknown": "The samples do not show whether {} holds labels. It pads with -100, which is no "
    "class; if these are ids for an embedding, put your padding id there.",
    "targets": "It pads {} with 0. The samples do not show whether that is a target; if so, your "
    "loss must leave the padding out.",
    "detection": "It gives {} as a list with an entry for each sample, as detection models expect.",
    "list": "It cannot make a tensor of {}, so the loop gets a list, an entry for each sample.",
}


def offer_of_code(roles: Mapping[str, Role]) -> str:
    """The sentences between a finding's own advice and the code."""
    offer = " Or leave the dataset as it is, and give the DataLoader this `collate_fn`"
    said = [
        _PADS[role].format(join((f"`{path}`" if path else "the samples" for path in paths), 6))
        for role, paths in grouped(roles, roles.__getitem__).items()
    ]
    return f"{offer}. {' '.join(said)}" if said else f"{offer}:"
