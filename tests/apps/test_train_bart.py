import gzip
import json
import shutil

from programs import ProgramTest
from texts import FLAGS, PAIRS, TINY, write_corpus


class TrainBart(ProgramTest):
    trainer = "bin/train_bart"

    def setUp(self):
        super().setUp()
        write_corpus(self.folder)

    def weights_after(self, run, *flags):
        self.train(*FLAGS, "--epochs", 2, "--out", run, *flags)
        return self.read(f"{run}/model.safetensors")

    def test_it_learns_to_translate_and_the_run_can_be_used(self):
        output = self.train(*FLAGS, "--epochs", 25, "--dropout", 0, "--precision", "bf16", "--out", "run")
        self.assertRegex(output, r"source +rot\nreference +red\nmodel +red\n")
        self.assertEqual(self.read("run/translations.txt").decode().splitlines(), [pair[1] for pair in PAIRS])
        self.assertEqual(self.read("run/references.txt"), self.read("data/multi30k/test.en"))

        answer = self.run_program("bin/mantissa", "predict", "run", "grün Hund", "", "-", stdin="Katze\r\n")
        self.assertEqual(answer.stdout, "green dog\n\ncat\n")
        self.run_program("bin/mantissa", "export", "run", "--onnx", "bart.onnx")
        self.assertIn(b"decoder_input_ids", self.read("bart.onnx"))

        self.train(
            "--init",
            "run",
            "--model-config",
            "tiny.json",
            "--warmup",
            9,
            "--epochs",
            0,
            "--precision",
            "bf16",
            "--out",
            "again",
        )
        self.assertEqual(self.read("again/translations.txt"), self.read("run/translations.txt"))

    def test_dropout_resumes_bit_for_bit(self):
        for precision in ("fp16", "fp8-delayed"):
            with self.subTest(precision):
                flags = ["--precision", precision]
                self.weights_after("parts", *flags, "--max-steps", 13, "--overwrite")
                resumed = self.weights_after("parts", *flags, "--resume")
                self.assertEqual(resumed, self.weights_after(precision, *flags))

    def test_files_as_people_save_them_give_the_same_weights(self):
        source = b"\xef\xbb\xbf" + self.read("data/multi30k/train.de").replace(b"\n", b"\r\n")
        (self.folder / "deutsch.txt.gz").write_bytes(gzip.compress(source))
        (self.folder / "english.txt").write_bytes(self.read("data/multi30k/train.en").rstrip())
        files = ["--train", "deutsch.txt.gz", "english.txt", "--test", "deutsch.txt.gz", "english.txt"]
        self.assertEqual(self.weights_after("saved", *files), self.weights_after("clean"))

    def test_an_archive_gives_the_same_weights(self):
        archive = shutil.make_archive(self.folder / "corpus", "zip", self.folder, "data")
        self.assertEqual(self.weights_after("packed", "--data", archive), self.weights_after("clean"))

    def test_the_checkpoint_holds_the_vocabulary_and_the_model(self):
        expected = self.weights_after("whole")
        self.weights_after("first", "--max-steps", 3)
        (self.folder / "run").mkdir()
        shutil.copy(self.folder / "first/checkpoint.safetensors", self.folder / "run")
        (self.folder / "tiny.json").unlink()
        self.train("--out", "run", "--resume")
        self.assertEqual(self.read("run/model.safetensors"), expected)
        self.assertEqual(self.read("run/translations.txt"), self.read("whole/translations.txt"))

    def test_it_can_be_tuned_and_compared(self):
        model = ["--model", "bart", *FLAGS]
        output = self.run_program("bin/mantissa", "tune", *model, "--precision", "fp8", "--batches", 1).stdout
        self.assertRegex(output, r"model.decoder.layers.0.self_attn.q_proj +[\d.]+% +[\d.]+ +(fp8|exempt)")
        flags = ["tuned.json", "--epochs", 1, "--seeds", 1, "--stats-every", 5]
        self.assertIn(
            "mean test_token_accuracy", self.run_program("bin/mantissa", "compare", *model, *flags).stdout
        )

    def test_without_test_files_pairs_are_held_out(self):
        files = ["--train", "data/multi30k/train.en", "data/multi30k/train.de"]
        output = self.train(*FLAGS, *files, "--max-steps", 1)
        self.assertRegex(output, "95 pairs .* 5 more held out")
        self.assertNotIn("also occur", output)
        self.assertIn("20 of the 20 test sentences also occur", self.train(*FLAGS, "--max-steps", 1))

    def test_one_language_alone_gives_the_other(self):
        for flag in (["--source-lang", "en"], ["--target-lang", "de"]):
            self.assertIn("train.en to train.de", self.train(*FLAGS, *flag, "--plan"))

    def test_numbered_parts_are_joined(self):
        for language in ("de", "en"):
            lines = self.read(f"data/multi30k/train.{language}").splitlines(keepends=True)
            for part in range(12):
                self.write(f"parts/train-{part}.{language}", b"".join(lines[9 * part : 9 * part + 9]))
            self.write(f"parts/test.{language}", self.read(f"data/multi30k/test.{language}"))
        self.assertEqual(self.weights_after("joined", "--data", "parts"), self.weights_after("clean"))
        self.write("parts/train-news.de", "rot")
        self.write("parts/train-news.en", "red")
        self.assert_refused(["--data", "parts"], "has both train-0.de and train-news.de")

    def test_a_run_from_weights_saves_a_config_that_can_learn(self):
        self.weights_after("first")
        self.train("--init", "first", "--epochs", 0, "--out", "second")
        self.assertEqual(json.loads(self.read("second/config.json"))["init_std"], TINY["init_std"])

    def test_settings_for_generation_are_followed_or_refused(self):
        self.train(*FLAGS, "--epochs", 25, "--dropout", 0, "--out", "run")

        def predict(status=0, **settings):
            self.write("run/generation_config.json", json.dumps(settings))
            return self.mantissa("predict", "run", "grün Hund", status=status)

        self.assertEqual(predict(num_beams=3).stdout, "green dog\n")
        self.assertEqual(predict(do_sample=True, top_k=1).stdout, "green dog\n")
        self.assertIn("sets suppress_tokens", predict(suppress_tokens=[5], status=2).stderr)
        cat = json.loads(self.read("run/tokenizer.json"))["model"]["vocab"]["\u2581cat"]
        cut = predict(forced_bos_token_id=cat, max_length=2)
        self.assertEqual(cut.stdout, "cat\n")
        self.assertIn("1 of the translations met the length limit", cut.stderr)
        self.assertIn("met the length limit", self.train("--init", "run", "--epochs", 0, "--out", "again"))
        self.train("--out", "run", "--resume")
        for run in ("again", "run"):
            self.assertEqual(set(self.read(f"{run}/translations.txt").split()), {b"cat"})

    def test_resuming_needs_the_same_text_and_model(self):
        flags = [*FLAGS, "--schedule", "constant", "--out", "run"]
        self.train(*flags, "--epochs", 1)
        (self.folder / "relu.json").write_text(json.dumps({**TINY, "activation_function": "relu"}))
        self.assert_refused([*flags, "--resume", "--model-config", "relu.json"], "model_config")
        self.assert_refused([*flags, "--resume", "--target-lang", "de"], "target_text")
        self.train(*flags, "--resume", "--epochs", 2)
        self.assertEqual(self.summary("run")["steps"], 20)

    def test_mistakes(self):
        (self.folder / "blank").write_text("\n\n\n")
        (self.folder / "odd.json").write_text(json.dumps({"d_model": 30, "encoder_attention_heads": 4}))
        self.write("slip.json", json.dumps({"d_modle": 32}))
        for flags, message in {
            "--model-config slip.json": "unknown key 'd_modle'; the nearest are: d_model",
            "--train data/multi30k/train.de data/multi30k/test.en": "has 100 lines, but",
            "--source-lang fr": "has only one of train.fr and train.en",
            "--source-lang fr --target-lang cs": "found no train.fr and train.cs",
            "--train blank blank": "every line is blank",
            "--model lenet": "there is no text model named 'lenet'",
            "--model-config odd.json": "cannot split the width 30 among 4 heads",
            "--dropout 2": "dropout must be from 0 to 1",
            "--init data": "model.safetensors",
        }.items():
            with self.subTest(flags):
                self.assert_refused(flags.split(), message)
        self.assertFalse((self.folder / "runs").exists())
