"""Loads a BART run in transformers, and fails if its tokens or its translations differ from ours."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import transformers

from common import BIN, TESTS, output_of, print_header, print_row

ODD_LINES = ["10⁶ m² ①", "你好，世界。", "  two  spaces ", "a\ttab ▁mark </s> 🙂"]  # noqa: RUF001
SETTINGS = [
    {"max_length": 30},
    {"max_length": 8, "forced_bos_token_id": 50, "forced_eos_token_id": 2},
    {"max_new_tokens": 20, "min_new_tokens": 12, "repetition_penalty": 2.0, "no_repeat_ngram_size": 1},
    {"max_length": 30, "num_beams": 4},
    {"max_length": 25, "min_length": 14, "num_beams": 3, "length_penalty": 2.0, "early_stopping": True},
    {"max_new_tokens": 20, "num_beams": 2, "early_stopping": "never", "no_repeat_ngram_size": 2},
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("sources", type=Path, help="a text file; its first 24 lines are translated")
    flags = parser.parse_args()
    lines = flags.sources.read_text().splitlines() + ODD_LINES
    tokenizer = transformers.AutoTokenizer.from_pretrained(flags.run)
    tokens = output_of(TESTS / "probe", "tokens", flags.run, stdin="\n".join(lines)).splitlines()
    if [list(map(int, line.split())) for line in tokens] != tokenizer(lines)["input_ids"]:
        sys.exit("the tokens differ from Hugging Face's")

    model = transformers.BartForConditionalGeneration.from_pretrained(flags.run)
    sources, agrees = lines[:24], True
    print_header("Settings", "Same translations")
    for settings in SETTINGS:
        model.generation_config = transformers.GenerationConfig(
            decoder_start_token_id=2, eos_token_id=2, pad_token_id=1, **settings
        )
        ids = [model.generate(**tokenizer(line, return_tensors="pt"))[0] for line in sources]
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder, max_shard_size="1MB")
            shutil.copy(flags.run / "sentencepiece.model", folder)
            ours = output_of(BIN / "mantissa", "predict", folder, "--precision", "fp32", *sources)
        pairs = zip(ours.splitlines(), tokenizer.batch_decode(ids, skip_special_tokens=True))
        same = sum(a == b for a, b in pairs)
        print_row(settings, f"{same} of {len(sources)}")
        agrees &= same == len(sources)
    sys.exit(0 if agrees else f"differs from transformers {transformers.__version__}")


if __name__ == "__main__":
    main()
