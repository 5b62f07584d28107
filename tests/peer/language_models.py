"""Checks GPT-2 and Llama against Hugging Face: losses, generated text, training steps and written folders."""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

import onnxruntime
import peft
import torch
import transformers
from torch.nn import functional

from common import BIN, output_of, print_header, print_row

PROMPTS = ["The capital of France is", "def fibonacci(n):\n", "Zoë's 3 cafés 🙂 are"]
SEARCHES = [{}, {"repetition_penalty": 1.3}, {"num_beams": 3}]
NEW_TOKENS = 24
STEPS, STEP_CONTEXT, LEARNING_RATE = 10, 160, 1e-4
SMALL_LLAMA = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,
}
SMALL_GPT2 = {"n_embd": 48, "n_layer": 3, "n_head": 4, "n_positions": 512, "initializer_range": 0.2}
STRETCH = {"factor": 4.0, "rope_theta": 500.0}
ORIGINAL = {"original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# What published models differ in: the settings of each, its dtype, and its largest shard.
VARIANTS = {
    "llama, llama3 scaling, sharded bf16": (
        {"rope_parameters": LLAMA3 | STRETCH | ORIGINAL, "num_key_value_heads": 1},
        torch.bfloat16,
        "2MB",
    ),
    "llama, YaRN, biases, fp16": (
        {
            "rope_parameters": {"rope_type": "yarn"} | STRETCH | ORIGINAL,
            "attention_bias": True,
            "mlp_bias": True,
        },
        torch.float16,
        "1GB",
    ),
    "llama, linear scaling, wide heads, tied, fp64": (
        {"rope_parameters": {"rope_type": "linear"} | STRETCH, "head_dim": 24, "tie_word_embeddings": True},
        torch.float64,
        "1GB",
    ),
    "llama, dynamic scaling, GELU": (
        {"rope_parameters": {"rope_type": "dynamic"} | STRETCH, "hidden_act": "gelu"},
        torch.float32,
        "1GB",
    ),
    "gpt2, untied, scaled by layer, ReLU": (
        {
            "tie_word_embeddings": False,
            "scale_attn_by_inverse_layer_idx": True,
            "activation_function": "relu",
        },
        torch.float32,
        "5MB",
    ),
    "gpt2, unscaled, narrow, bf16": ({"scale_attn_weights": False, "n_inner": 40}, torch.bfloat16, "1GB"),
}


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def window_loss(model, window, reduction="mean"):
    return functional.cross_entropy(model(window[None, :-1]).logits[0], window[1:], reduction=reduction)


@torch.no_grad()
def text_loss(model, tokens, context):
    windows = (tokens[start : start + context + 1] for start in range(0, len(tokens) - 1, context))
    return sum(window_loss(model, window, "sum").item() for window in windows) / (len(tokens) - 1)


class Subject:
    def __init__(self, folder, text, test_tokens, scratch):
        self.folder, self.text, self.run = folder, text, scratch / "run"
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        with (gzip.open if text.suffix == ".gz" else open)(text, "rt", encoding="utf-8", newline="") as file:
            start = file.read(50 * test_tokens + 50_000)
        self.tokens = torch.tensor(self.tokenizer(start, add_special_tokens=False, verbose=False).input_ids)
        self.test_tokens = test_tokens

    def train_gpt(self, *flags):
        common = ["--test", self.text, "--precision", "fp32", "--out", self.run, "--overwrite"]
        output_of(BIN / "train_gpt", "--init", self.folder, *common, *flags)
        return json.loads((self.run / "summary.json").read_text())["test_loss"]

    def loss_error(self):
        model = load(self.folder)
        context = min(model.config.max_position_embeddings, 1024)
        ours = self.train_gpt("--epochs", 0, "--context", context, "--test-tokens", self.test_tokens)
        return abs(ours - text_loss(model, self.tokens[: self.test_tokens], context))

    def equal_texts(self):
        model, equal = load(self.folder), 0
        for search in SEARCHES:
            settings = search | {"max_new_tokens": NEW_TOKENS}
            flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
            lines = output_of(BIN / "mantissa", "predict", self.folder, "--json", *flags, *PROMPTS)
            for prompt, line in zip(PROMPTS, lines.rstrip("\n").split("\n"), strict=True):
                inputs = self.tokenizer(prompt, return_tensors="pt")
                theirs = model.generate(**inputs, **settings, do_sample=False)[0]
                equal += prompt + json.loads(line)["text"] == self.tokenizer.decode(
                    theirs, skip_special_tokens=True
                )
        return equal

    def train(self, *flags):
        """Gives the loss of each step, and the error of Hugging Face's test loss from the run's folder."""
        recipe = f"--no-shuffle --batch-size 1 --context {STEP_CONTEXT} --max-steps {STEPS} --log-every 1"
        recipe += f" --dropout 0 --schedule constant --warmup 0 --lr {LEARNING_RATE} --test-tokens 321"
        ours = self.train_gpt("--data", self.text, *recipe.split(), *flags)
        records = map(json.loads, (self.run / "metrics.jsonl").read_text().splitlines())
        losses = [record["loss"] for record in records if "loss" in record]
        return losses, abs(ours - text_loss(load(self.run), self.tokens[:321], STEP_CONTEXT))

    def training_errors(self):
        ours, folder_error = self.train()
        model = load(self.folder)
        groups = [
            {
                "params": [each for each in model.parameters() if (each.dim() > 1) == is_matrix],
                "weight_decay": decay,
            }
            for is_matrix, decay in ((True, 0.1), (False, 0.0))
        ]
        adamw = torch.optim.AdamW(groups, lr=LEARNING_RATE, betas=(0.9, 0.99))
        errors = []
        for step, our_loss in zip(range(STEPS), ours, strict=True):
            loss = window_loss(model, self.tokens[step * STEP_CONTEXT :][: STEP_CONTEXT + 1])
            adamw.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            adamw.step()
            errors.append(abs(loss.item() - our_loss))
        return max(errors), folder_error

    def lora_error(self):
        """Hugging Face loads both forms of ours, and we load an adapter that PEFT made."""
        errors = [self.train("--lora-rank", 4, "--lr", 0.002, *more)[1] for more in ([], ["--merge-lora"])]
        config = peft.LoraConfig(r=2, use_rslora=True, init_lora_weights=False, target_modules="all-linear")
        adapted = peft.get_peft_model(load(self.run), config).eval()
        adapted.save_pretrained(self.run)
        flags = [
            "--init",
            self.run,
            "--out",
            self.run.with_name("again"),
            "--epochs",
            0,
            "--test-tokens",
            100,
        ]
        output_of(BIN / "train_gpt", "--test", self.text, "--precision", "fp32", "--overwrite", *flags)
        ours = json.loads((self.run.with_name("again") / "summary.json").read_text())["test_loss"]
        return max(*errors, abs(ours - text_loss(adapted, self.tokens[:100], 100)))

    @torch.no_grad()
    def export_error(self):
        file, ids = self.run.with_name("model.onnx"), self.tokens[:111].reshape(3, 37)
        output_of(BIN / "mantissa", "export", self.folder, "--onnx", file)
        ours = onnxruntime.InferenceSession(file).run(None, {"input_ids": ids.numpy()})[0]
        theirs = load(self.folder)(ids).logits
        return ((torch.from_numpy(ours) - theirs).abs().max() / theirs.abs().max()).item()


def write_variant(name, tokenizer_folder, folder):
    settings, dtype, shard = VARIANTS[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    if name.startswith("llama"):
        config = transformers.LlamaConfig(**SMALL_LLAMA | settings | tokens)
    else:
        config = transformers.GPT2Config(**SMALL_GPT2 | settings | tokens)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save_pretrained(folder)
    return folder


def check(name, subject):
    loss, texts, (steps, folder) = subject.loss_error(), subject.equal_texts(), subject.training_errors()
    errors = [loss, steps, folder, subject.lora_error(), subject.export_error()]
    wanted = len(PROMPTS) * len(SEARCHES)
    print_row(name, f"{texts} of {wanted}", *(f"{error:.1e}" for error in errors))
    return texts == wanted and max(errors) < 1e-4


def check_summary(folder, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    with gzip.open(text, "rt", encoding="utf-8") as file:
        article = " ".join(file.read(3000).split())
    theirs = tokenizer.decode(
        model.generate(**tokenizer(article, return_tensors="pt"))[0], skip_special_tokens=True
    )
    ours = json.loads(output_of(BIN / "mantissa", "predict", folder, "--json", article))["translation"]
    print(f"\n{folder.name}, with {model.generation_config.num_beams} beams:\n  {ours}\n  {theirs}")
    return ours == theirs.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="Hugging Face's, of GPT-2s and Llamas")
    parser.add_argument("--text", type=Path, required=True, help="such as WikiText-2's test set, gzipped")
    parser.add_argument("--test-tokens", type=int, default=4500)
    parser.add_argument(
        "--variants", action="store_true", help="instead, small models with the first's tokeniser"
    )
    parser.add_argument("--bart", type=Path, help="the folder of a BART that summarises")
    flags = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    print_header("Model", "Equal texts", "Loss", "Ten steps", "Our folder", "LoRA", "ONNX")
    results = []
    for name in VARIANTS if flags.variants else flags.folders:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (
                write_variant(name, flags.folders[0], Path(scratch) / "model") if flags.variants else name
            )
            subject = Subject(folder, flags.text, flags.test_tokens, Path(scratch))
            results.append(check(name if flags.variants else name.name, subject))
    if flags.bart:
        results.append(check_summary(flags.bart, flags.text))
    raise SystemExit(0 if all(results) else "some results differ from Hugging Face's")


if __name__ == "__main__":
    main()
