"""Compares our tokens and decodings with Hugging Face's: for the given folders, and for tokenisers
in the styles of Llama 2 and Llama 3, which it trains on the given text."""

import argparse
import gzip
import json
import random
import sys
import tempfile
from pathlib import Path

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

from common import TESTS, output_of, print_header, print_row

PROBE = TESTS / "token_probe"
WORDS = "the; the;The; quick;banana;word;I'm; don't;WE'LL;'s;';x_y;...;?!;==;" + "a" * 700
SPACES = " ; ;  ;         ;\t;\n;\n\n;\r\n;\r;\u00a0;\u3000;\u2028;\u180e;\x85;\u2581"
NUMBERS = "1; 42;1234567;3.14;\u00bd;\u0663\u0664;\u2167"
CONTROLS = "\x01;\x04;\x1b[0m;\x1f;\x7f;\ufeff"
SCRIPTS = "😀;👩\u200d👩\u200d👧;🇩🇪;你好\uff0c世界;こんにちは;한국어;привет;שלום;हिन्दी"
COMPOSED = "\u00e9;e\u0301;\u0323\u0301;\u212b;\ufb01;\u00df;\u1112\u1161\u11ab"
SPECIAL = "<s>;</s>;<unk>;<pad>;<mask>;<|endoftext|>;<|im_start|>;<|begin_of_text|>"
ADDED = "<new>;<extra>;[left];[right];<0x41>;<;|>;<s"
FRAGMENTS = ";".join([WORDS, SPACES, NUMBERS, CONTROLS, SCRIPTS, COMPOSED, SPECIAL, ADDED]).split(";")
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FLAGGED = [
    AddedToken("[left]", lstrip=True, normalized=False),
    AddedToken("[right]", rstrip=True, normalized=False),
    AddedToken("word", single_word=True, normalized=True),
]


def awkward_texts():
    generator = random.Random(0)
    return [
        "",
        *FRAGMENTS,
        *("".join(generator.choices(FRAGMENTS, k=generator.randint(2, 14))) for _ in range(1500)),
    ]


def llama2_style(lines, byte_fallback=True):
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = splitters.Metaspace()
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256) if byte_fallback]
    learner.train_from_iterator(
        lines, trainers.BpeTrainer(vocab_size=4000, special_tokens=reserved, show_progress=False)
    )
    model = json.loads(learner.to_str())["model"]
    vocabulary, merges = model["vocab"], list(map(tuple, model["merges"]))
    # Llama has tokens for runs of spaces, which reach across words.
    for left, right in [("▁", "▁"), ("▁▁", "▁▁"), ("▁▁", "▁")]:
        vocabulary[left + right] = len(vocabulary)
        merges.append((left, right))
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    )
    tokenizer.add_special_tokens(reserved[:3])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def llama3_style(lines):
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    words = splitters.Split(Regex(LLAMA3_WORDS), "isolated")
    tokenizer.pre_tokenizer = splitters.Sequence(
        [words, splitters.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    trainer = trainers.BpeTrainer(
        vocab_size=4000, initial_alphabet=splitters.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(lines, trainer)
    file = json.loads(tokenizer.to_str())
    # Only ignore_merges can now give the last tokens.
    del file["model"]["merges"][-500:]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(["<|begin_of_text|>"])
    begin = processors.TemplateProcessing(
        "<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 4000)]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), begin])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def changed(tokenizer, added=(), **parts):
    copy = Tokenizer.from_str(tokenizer.to_str())
    for name, part in parts.items():
        setattr(copy, name, part)
    copy.add_tokens(list(added))
    return copy


def trained_folders(root, lines):
    two, three = llama2_style(lines), llama3_style(lines)
    first, always = (
        splitters.Metaspace(prepend_scheme=scheme, split=False) for scheme in ("first", "always")
    )
    new = {"4001": {"content": "<new>", "lstrip": True, "normalized": False, "special": False}}
    digits = splitters.Sequence(
        [splitters.Digits(individual_digits=True), splitters.ByteLevel(add_prefix_space=False)]
    )
    splits = [
        splitters.Split("'", "merged_with_previous"),
        splitters.Split(Regex(r"(?<=\d)\.|^="), "removed"),
    ]
    splits = splitters.Sequence([*splits, splitters.Digits(), splitters.ByteLevel(add_prefix_space=True)])
    cases = {
        "llama2": (two, {}),
        "llama2-class": (two, {"tokenizer_class": "LlamaTokenizer", "pad_token": "<pad>"}),
        "llama2-first": (changed(two, normalizer=None, pre_tokenizer=first), {}),
        "llama2-always": (changed(two, normalizer=None, pre_tokenizer=always), {}),
        "llama2-added": (changed(two, FLAGGED), {"split_special_tokens": True}),
        "llama2-unknown": (llama2_style(lines, byte_fallback=False), {}),
        "metaspace": (
            changed(two, normalizer=None, pre_tokenizer=splitters.Metaspace(), decoder=decoders.Metaspace()),
            {},
        ),
        "llama3": (three, {}),
        "llama3-config": (three, {"added_tokens_decoder": new, "additional_special_tokens": ["<extra>"]}),
        "llama3-nfc-added": (changed(three, FLAGGED, normalizer=normalizers.NFC()), {}),
        "digits": (changed(three, pre_tokenizer=digits), {}),
        "splits": (changed(three, pre_tokenizer=splits), {}),
    }
    for name, (tokenizer, config) in cases.items():
        folder = root / name
        folder.mkdir()
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"} | config)
        )
        yield folder


def as_written(folder):
    """AutoTokenizer, unless its class would put other steps in place of those of tokenizer.json."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if (
        type(tokenizer).__name__ in ("GPT2Tokenizer", "LlamaTokenizer")
        and (folder / "tokenizer.json").exists()
    ):
        written = Tokenizer.from_file(str(folder / "tokenizer.json"))
        for step in ("normalizer", "pre_tokenizer", "decoder"):
            setattr(tokenizer.backend_tokenizer, step, getattr(written, step))
    return tokenizer


def expected(tokenizer, text):
    tokens, plain = tokenizer.encode(text), tokenizer.encode(text, add_special_tokens=False)
    decoded, streamed = (
        tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=skips) for skips in (False, True)
    )
    return {"tokens": tokens, "plain": plain, "in pieces": plain, "decoded": decoded, "streamed": streamed}


def count_differences(ours, theirs, texts, scratch):
    (scratch / "texts.json").write_text(json.dumps(texts))
    lines = output_of(PROBE, ours, "texts", scratch / "texts.json").splitlines()
    tokenizer = as_written(theirs)
    differences = []
    for text, line in zip(texts, lines):
        got, wanted = json.loads(line), expected(tokenizer, text)
        differences += [(text, key, got[key], wanted[key]) for key in wanted if got[key] != wanted[key]]
    for difference in differences[:2]:
        print("{!r:.200}: {} is {!r:.200}, not {!r:.200}".format(*difference), file=sys.stderr)
    return len(differences)


def compare(source, path, text, texts, scratch):
    """`source` is a folder, or a text whose characters are the tokens. Gives whether all agrees."""
    saved = Path(tempfile.mkdtemp(dir=scratch))
    output_of(PROBE, source, "save", saved)
    folder = source if source.is_dir() else saved
    ours = json.loads(output_of(PROBE, source, "file", path))
    is_same = ours == as_written(folder).encode(text, add_special_tokens=False)
    pairs = [(source, folder), (source, saved), (saved, saved)]
    differences = [count_differences(*pair, texts, scratch) for pair in pairs]
    print_row(source.name, len(ours), "equal" if is_same else "DIFFERENT", *differences)
    return is_same and not any(differences)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument(
        "--text", type=Path, required=True, help="such as WikiText-2's test set, gzipped or not"
    )
    flags = parser.parse_args()
    transformers.logging.set_verbosity_error()
    contents = flags.text.read_bytes()
    text = (gzip.decompress(contents) if flags.text.suffix == ".gz" else contents).decode("utf-8-sig")
    texts = awkward_texts()
    print_header("Tokeniser", "Tokens", "Whole file", "Differences", "As we save it", "As we reload it")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        characters = scratch / "characters"
        characters.write_bytes((text + "".join(texts)).encode())
        sources = [*flags.folders, *trained_folders(scratch, text.splitlines()), characters]
        results = [compare(source, flags.text, text, texts, scratch) for source in sources]
    sys.exit(0 if all(results) else "the tokens differ")


if __name__ == "__main__":
    main()
