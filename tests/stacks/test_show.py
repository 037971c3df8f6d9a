"""`Trace.show` on the batches of torchvision, transformers and MONAI."""

import torch
from monai.data import MetaTensor, list_data_collate
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from transformers import DataCollatorForLanguageModeling, PreTrainedTokenizerFast

import loaderlens as ll


def shown(samples, collate_fn, **options):
    return ll.trace(DataLoader(samples, len(samples), collate_fn=collate_fn)).show(**options)


def test_boxes_are_read_in_the_format_that_they_state():
    boxes = tv_tensors.BoundingBoxes([[10, 10, 20, 20]], format="CXCYWH", canvas_size=(40, 40))
    target = {"boxes": boxes, "masks": tv_tensors.Mask(torch.ones(2, 40, 40, dtype=torch.bool))}
    sample = tv_tensors.Image(torch.rand(3, 40, 40)), target
    result = shown([sample] * 2, lambda samples: tuple(zip(*samples, strict=True)))
    assert "left:0.0%;top:0.0%;width:50.0%;height:50.0%" in result._repr_html_()
    assert "2 layers" in repr(result)


def test_a_language_models_batch_is_decoded():
    plain = Tokenizer(models.WordLevel({"[PAD]": 0, "[UNK]": 1, "a": 2, "cat": 3}, "[UNK]"))
    plain.pre_tokenizer = pre_tokenizers.Whitespace()
    plain.add_special_tokens(["[PAD]"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=plain, pad_token="[PAD]")
    collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    samples = [tokenizer(text) for text in ("a cat a", "cat a")]
    for each in (tokenizer, plain):
        assert "_cat_ _a_ ~[PAD]~" in repr(shown(samples, collator, tokenizer=each))


def test_a_volume_is_sliced_with_its_mask():
    image = torch.rand(1, 32, 32, 12)
    sample = {"image": MetaTensor(image), "label": MetaTensor((image > 0.5).float())}
    text = repr(shown([sample] * 2, list_data_collate))
    assert "slice 6" in text and "mask on ['image']" in text
