"""Gives each model the same weights and batch here and in PyTorch, and fails if the results differ."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn import functional

from common import BIN, TESTS, output_of, print_header, print_row
from torch_models import CLASSIFIERS, small_bart

LIMIT = 1e-4
SENTENCES = [
    "The tower is 324 metres (1,063 ft) tall, and it's the tallest structure in Paris.",
    "  Zwölf Boxkämpfer   jagen Viktor — 東京で 🙂\tdon't, WE'LL; x²=4",
    "Short.",
]


def difference(ours, theirs, floor=0.0):
    return ((ours - theirs).norm() / max(theirs.norm().item(), floor)).item()


def classifier_case(name, folder):
    make, shape = CLASSIFIERS[name]
    model = make()
    save_file(model.state_dict(), folder / "model.safetensors")
    batch = {"images": torch.randn(4, *shape), "labels": torch.randint(10, (4,))}
    return model, batch, lambda: model(batch["images"])


def bart_case(_, folder):
    model = small_bart(dropout=0)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    mask = torch.arange(12) < torch.tensor([[12], [7], [1]])
    inputs = {
        "input_ids": torch.randint(4, 8000, (3, 12)).where(mask, 1),
        "attention_mask": mask.long(),
        "decoder_input_ids": torch.randint(4, 8000, (3, 9)),
    }
    labels = torch.randint(4, 8000, (3, 9)).where(mask[:, :9], -100)
    return model, {**inputs, "labels": labels}, lambda: model(**inputs).logits


def compare_gradients(name, folder):
    torch.manual_seed(0)
    model, batch, forward = (bart_case if name == "bart" else classifier_case)(name, folder)
    save_file(batch, folder / "batch.safetensors")
    output_of(TESTS / "probe", "gradients", name, folder)
    ours = load_file(folder / "result.safetensors")
    with torch.no_grad():
        fresh = {path: value.clone() for path, value in model.state_dict().items()}
        outputs = [difference(ours["logits"], forward())]
        model.load_state_dict(fresh)

    # Among a million values, the last bits can turn a ReLU or a maximum the other way, and with it a whole
    # path of the gradient. So each convolution is compared, and then PyTorch goes on from our values.
    def adopt(path, _module, _inputs, output):
        outputs.append(difference(ours[path], output))
        return output - output.detach() + ours[path]

    for path, module in model.named_modules():
        if path in ours:
            module.register_forward_hook(functools.partial(adopt, path))
    functional.cross_entropy(
        forward().flatten(0, -2), batch["labels"].flatten(), label_smoothing=0.1
    ).backward()

    # A bias before a batch norm, or of attention's keys, has no true gradient: what is computed is noise.
    theirs = {path: p.grad for path, p in model.named_parameters() if p.requires_grad}
    floor = 0.01 * max(grad.norm().item() for grad in theirs.values())
    gradients = max(difference(ours[path], grad, floor) for path, grad in theirs.items())
    expected = {path: value.clone() for path, value in model.state_dict().items()}
    model.load_state_dict(load_file(folder / "after.safetensors"), strict=True)
    state = max(
        difference(value.float(), expected[path].float(), 1e-30) for path, value in model.state_dict().items()
    )
    return max(outputs), gradients, state


def compare_published(source, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    lines = output_of(TESTS / "probe", "tokens", source, stdin="\n".join(SENTENCES)).splitlines()
    if [list(map(int, line.split())) for line in lines] != tokenizer(SENTENCES)["input_ids"]:
        sys.exit("the tokens differ from Hugging Face's")

    batch = dict(tokenizer(SENTENCES, padding=True, return_tensors="pt"))
    batch["decoder_input_ids"] = functional.pad(batch["input_ids"][:, :4], (1, 0), value=2)
    save_file(batch, folder / "batch.safetensors")
    output_of(TESTS / "probe", "logits", source, folder / "batch.safetensors", folder / "logits.safetensors")
    model = transformers.BartForConditionalGeneration.from_pretrained(source)
    with torch.no_grad():
        logits = model(**batch).logits

    ours = output_of(BIN / "mantissa", "predict", source, SENTENCES[0], "--precision", "fp32").strip()
    ids = tokenizer(SENTENCES[0], return_tensors="pt")["input_ids"]
    theirs = model.generate(ids)[0]
    if ours != tokenizer.decode(theirs, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip():
        sys.exit(f"decoding gives {ours!r}, but Hugging Face's gives {tokenizer.decode(theirs)!r}")
    return (difference(load_file(folder / "logits.safetensors")["logits"], logits),)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--published", type=Path, help="a Hugging Face BART folder, to check as well")
    published = parser.parse_args().published
    checks = [(name, compare_gradients) for name in [*CLASSIFIERS, "bart"]]
    print_header("Model", "Outputs", "Worst gradient", "Weights and statistics, loaded strictly")
    agrees = True
    for subject, check in checks + ([(published, compare_published)] if published else []):
        with tempfile.TemporaryDirectory() as folder:
            differences = check(subject, Path(folder))
        print_row(Path(subject).name, *(f"{value:.1e}" for value in differences))
        agrees &= all(value < LIMIT for value in differences)
    sys.exit(0 if agrees else f"differs from PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
