"""A made-up text, and the configurations of two tiny decoders."""

import json
import random

WORDS = ["red ", "grün ", "blue\n", "cat ", "dog. "]
TINY = {
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 16},
    "llama": {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 16,
    },
}
FLAGS = ["--data", "text.txt", "--model-config", "llama.json", "--epoch-steps", 4, "--precision", "fp32"]


def write_language_files(folder):
    """Gives the text."""
    for name, sizes in TINY.items():
        (folder / f"{name}.json").write_text(json.dumps({"model_type": name, **sizes}))
    text = "".join(random.Random(0).choices(WORDS, k=400))
    (folder / "text.txt").write_text(text, encoding="utf-8")
    return text
