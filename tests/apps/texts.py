"""A toy language pair, and a BART small enough to learn it in a second."""

import itertools
import json

WORDS = {"rot": "red", "grün": "green", "Hund": "dog", "Katze": "cat"}
PAIRS = [
    (" ".join(words), " ".join(WORDS[word] for word in words))
    for length in (1, 2)
    for words in itertools.product(WORDS, repeat=length)
]
TINY = {
    "d_model": 32,
    "max_position_embeddings": 16,
    "init_std": 0.1,
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
    },
}
FLAGS = ["--model-config", "tiny.json", "--vocab-size", 100, "--batch-size", 10, "--lr", 0.01, "--warmup", 10]


def write_corpus(folder):
    (folder / "tiny.json").write_text(json.dumps(TINY))
    texts = folder / "data" / "multi30k"
    texts.mkdir()
    for side, language in enumerate(["de", "en"]):
        lines = "".join(pair[side] + "\n" for pair in PAIRS)
        (texts / f"train.{language}").write_text(lines * 5, encoding="utf-8")
        (texts / f"test.{language}").write_text(lines, encoding="utf-8")
