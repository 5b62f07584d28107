import gzip
import json
import math
import shutil

from language import FLAGS, WORDS, write_language_files
from programs import ProgramTest, tensors_in


class TrainGpt(ProgramTest):
    trainer = "bin/train_gpt"

    def setUp(self):
        super().setUp()
        self.text = write_language_files(self.folder)

    def loss_of(self, model, *flags):
        self.train("--init", model, "--epochs", 0, "--out", "measured", "--overwrite", *flags)
        return self.summary("measured")["test_loss"]

    def test_both_families_learn_to_spell_and_their_runs_can_be_used(self):
        for name, precision in [("gpt2", "bf16"), ("llama", "fp16")]:
            with self.subTest(name):
                recipe = ["--epoch-steps", 150, "--lr", 0.01, "--dropout", 0, "--precision", precision]
                output = self.train(*FLAGS, "--model-config", f"{name}.json", *recipe, "--out", name)
                self.assertRegex(output, f"model +{name}, ")
                summary = self.summary(name)
                # Only the choice of each word, of 4.6 characters on average, cannot be known.
                self.assertLess(summary["test_loss"], math.log(len(WORDS)) / 4.6 + 0.15)
                self.assertAlmostEqual(summary["test_perplexity"], math.exp(summary["test_loss"]))

                predict = ["predict", name, "cat gr", "--max-new-tokens", 40]
                greedy = self.mantissa(*predict).stdout
                self.assertTrue(greedy.startswith("cat grün "), greedy)
                self.assertEqual(json.loads(self.mantissa(*predict, "--json").stdout)["text"], greedy[6:-1])
                drawn = [self.mantissa(*predict, "--temperature", 1, "--seed", n).stdout for n in (1, 1, 2)]
                self.assertEqual(drawn[0], drawn[1])
                self.assertNotEqual(drawn[0], drawn[2])
                self.assert_refused(["predict", name, "cat?"], "'?'", program="bin/mantissa")
                self.mantissa("export", name, "--onnx", f"{name}.onnx")

    def test_gpt_char_is_the_default_and_resumes_bit_for_bit(self):
        self.write("data/tinyshakespeare/input.txt", self.text)
        flags = [
            "--epoch-steps",
            3,
            "--epochs",
            2,
            "--batch-size",
            2,
            "--dropout",
            0.1,
            "--precision",
            "fp16",
        ]
        self.assertRegex(self.train(*flags, "--out", "whole"), "model +gpt-char, ")
        self.train(*flags, "--out", "parts", "--max-steps", 4)
        self.train("--out", "parts", "--resume")
        self.assertEqual(self.read("parts/model.safetensors"), self.read("whole/model.safetensors"))
        self.assert_refused(["--out", "parts", "--resume", "--context", 8], "context")
        self.assert_refused(["--out", "parts", "--resume", "--model-config", "gpt2.json"], "cannot resume")

    def test_a_perplexity_counts_each_token_once_however_it_is_batched_or_stored(self):
        self.train(*FLAGS, "--out", "run")
        tail = self.text[int(0.9 * len(self.text)) :]
        self.write("tail.gz", gzip.compress(tail.encode()))
        for batch in (1, 5):
            loss = self.loss_of("run", "--test", "tail.gz", "--batch-size", batch)
            self.assertAlmostEqual(loss, self.summary("run")["test_loss"], places=5)

        self.train("--init", "run", "--test", "tail.gz", "--epochs", 0)
        self.assertEqual(list((self.folder / "runs").rglob("*.safetensors")), [])

        def total(start, end):
            self.write("part.txt", tail[start:end])
            return self.loss_of("run", "--test", "part.txt") * (end - start - 1)

        self.assertAlmostEqual(total(0, 17) + total(16, 20), total(0, 20), places=3)

    def test_accumulated_batches_take_the_steps_of_one_large_batch(self):
        self.train(*FLAGS, "--batch-size", 6, "--val-fraction", 0.2, "--out", "large")
        self.train(
            *FLAGS, "--batch-size", 2, "--grad-accum-steps", 3, "--val-fraction", 0.2, "--out", "small"
        )
        for metric in ("val_loss", "test_loss"):
            self.assertAlmostEqual(self.summary("large")[metric], self.summary("small")[metric], places=4)

    def test_lora_leaves_the_base_alone_unless_merged_and_resumes(self):
        self.train(*FLAGS, "--out", "base")
        lora = ["--init", "base", "--data", "text.txt", "--lora-rank", 2, "--lr", 0.01, "--precision", "fp32"]
        self.train(*lora, "--out", "apart", "--max-steps", 9)
        self.train("--out", "apart", "--resume")
        self.train(*lora, "--out", "merged", "--merge-lora")
        base = tensors_in(self.read("base/model.safetensors"))
        self.assertEqual(tensors_in(self.read("apart/model.safetensors")), base)
        self.assertEqual(tensors_in(self.read("merged/model.safetensors")).keys(), base.keys())
        self.assertNotIn("adapter_config.json", self.contents_of("merged"))
        loss = self.summary("merged")["test_loss"]
        self.assertLess(loss, self.summary("base")["test_loss"] - 0.05)
        for model in ("apart", "merged", "apart/checkpoint.safetensors"):
            self.assertAlmostEqual(self.loss_of(model, "--data", "text.txt"), loss, places=4)

        self.train(*lora[:4], "--out", "apart", "--overwrite", "--max-steps", 1)
        self.assertNotIn("adapter_model.safetensors", self.contents_of("apart"))

    def test_a_recipe_spares_the_head_unless_asked(self):
        plan = [*FLAGS, "--precision", "mxfp8", "--plan"]
        spared, rounded = self.train(*plan), self.train(*plan, "--round-head")
        self.assertNotIn("stay in 16 bits", self.train(*plan, "--exempt", "lm_head", "--round-head"))
        self.assertIn("the embeddings and the head stay in 16 bits", spared)
        self.assertRegex(spared, "lm_head +linear_cross_entropy +bf16, bf16")
        self.assertRegex(spared, "q_proj +linear +e4m3")
        self.assertNotIn("stay in 16 bits", rounded)
        self.assertRegex(rounded, "lm_head +linear_cross_entropy +e4m3")

    def test_compare_and_tune_take_new_and_pretrained_models(self):
        table = self.mantissa("compare", "bf16", *FLAGS[:-2], "--seeds", 2, "--out", "trained").stdout
        self.assertIn("mean test_loss", table)
        shutil.copytree(self.folder / "trained/fp32-seed0", self.folder / "model")
        measure = ["--init", "model", "--epochs", 0, "--test", "text.txt"]
        result = json.loads(
            self.mantissa("compare", *measure, "bf16", "nvfp4", "--json", "--out", "c").stdout
        )
        self.assertEqual(result["metric"], "test_perplexity")
        fp32, bf16, nvfp4 = (candidate["values"] for candidate in result["candidates"])
        self.assertAlmostEqual(fp32[0], math.exp(self.loss_of("model", "--test", "text.txt")))
        self.assertLess(abs(bf16[0] - fp32[0]), abs(nvfp4[0] - fp32[0]))
        self.assertEqual(list((self.folder / "c").rglob("*.safetensors")), [])
        again = json.loads(self.mantissa("compare", "--out", "c", "--resume").stdout)
        self.assertEqual([candidate["values"] for candidate in again["candidates"]], [fp32, bf16, nvfp4])

        tune = ["tune", "--init", "model", "--data", "text.txt", "--precision", "nvfp4", "--batches", 1]
        self.assertIn("mlp.down_proj", self.mantissa(*tune, "--budget", 0.1).stdout)
        self.train(*FLAGS[:-2], "--policy", "tuned.json", "--out", "tuned")

    def test_markup_is_text_too(self):
        self.write("text.txt", "<!DOCTYPE html>" + self.text)
        self.assertIn("test loss", self.train(*FLAGS))

    def test_bad_texts_and_flags_get_one_message(self):
        for name, contents, message in [
            ("empty.txt", b"", "empty"),
            ("image.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image.png"),
            ("latin.txt", self.text.encode("latin-1"), "UTF-8"),
            ("short.txt", b"red cat", "give more text"),
        ]:
            self.write(name, contents)
            self.assert_refused(["--data", name], message)
        self.assert_refused([], "--download")
        self.assert_refused([*FLAGS, "--context", 17], "more than the model's 16 positions")
        self.assert_refused([*FLAGS, "--lora-rank", 2], "--init")
        self.assert_refused([*FLAGS, "--model", "lenet"], "no language model named")
        self.assert_refused([*FLAGS, "--model", "gpt2"], "is for a llama")
        self.assert_refused([*FLAGS, "--tokenizer", "data"], "tokenizer.json")
        self.assertFalse((self.folder / "runs").exists())
