from programs import ProgramTest


class Config(ProgramTest):
    def weights(self, *flags):
        self.train(*flags, "--out", "run", "--overwrite")
        return self.read("run/model.safetensors")

    def configure(self, text, encoding="utf-8"):
        (self.folder / "flags.toml").write_bytes(text.encode(encoding))
        return ["--config", "flags.toml"]

    def test_a_file_does_what_its_flags_do_and_the_command_line_wins(self):
        lines = """# A comment
            batch_size = 5  # and another
            lr = 1e-2
            flip = true
            no-shuffle = false
            precision = 'bf16'
            exempt = [
              "fc1", "fc3",
            ]
            allow = []
            max-steps = 1_2"""
        flags = self.configure(lines.replace("\n", "\r\n"), "utf-8-sig")
        same = ["--batch-size", 5, "--lr", 0.01, "--precision", "bf16", "--max-steps", 12]
        self.assertEqual(self.weights(*flags), self.weights(*same, "--flip", "--exempt", "fc1,fc3"))
        edits = ["--no-flip", "--exempt", "fc2"]
        self.assertEqual(self.weights(*flags, *edits), self.weights(*same, "--exempt", "fc2"))

    def test_each_run_writes_the_file_that_repeats_it(self):
        odd = self.folder / 'a "b" #1, c\'s \\ é'
        (self.folder / "data").rename(odd)
        (self.folder / "policy.json").write_text('{"precision": "fp16", "layers": {"conv1": "bf16"}}')
        for flags in (
            "--lr .01 --seed 010 --no-flip --crop 1 --no-shuffle --max-steps 5 --clip-norm inf",
            "--forward-format e3m2:bias=4 --exempt fc1 --exempt fc2 --flip --image-size 20",
            "--policy policy.json --deny linear --loss-scale 128",
        ):
            expected = self.weights("--data", odd.name, *flags.split())
            written = self.read("run/run.toml")
            if "policy" in flags:
                (self.folder / "policy.json").unlink()
            self.assertEqual(self.weights("--config", "run/run.toml"), expected)
            self.assertEqual(self.read("run/run.toml"), written)

    def test_a_runs_file_serves_tuning_and_then_the_tuned_policy(self):
        self.train("--out", "first", "--model", "mnist-cnn", "--profile", "--log-every", 5, "--lr", 0.02)
        flags = ["--config", "first/run.toml"]
        self.run_program("bin/mantissa", "tune", *flags, "--precision", "fp8", "--batches", 1)
        self.assertIn("fp8 over bf16", self.train(*flags, "--policy", "tuned.json", "--plan"))
        self.assertIn("mnist-cnn", self.train("--init", "first", "--plan"))

    def test_each_mistake_is_named(self):
        for text, message in {
            "epoch = 1": "there is no key 'epoch'; the nearest are: epochs",
            "\nprecision = bf16": "line 2 is not TOML",
            "lr = 1\nlr = 2": "line 2",
            "batch_size = 1\nbatch-size = 2": "appears twice",
            "epochs = 1.5": "--epochs: needs a whole number",
            "lr = [1, 2]": "lr takes one value",
            "flip = 'often'": "flip takes true or false",
            "[train]\nlr = 1": "all keys belong at the top",
            "resume = true\noverwrite = true": "excludes",
            "a." * 9000 + "a = 1": "all keys belong at the top",
            "#" * 600_000: "the limit is",
        }.items():
            with self.subTest(text[:30]):
                self.assert_refused(self.configure(text), message)
        self.assert_refused(self.configure("lr = 1", "utf-16"), "save it as UTF-8")
        self.assert_refused(["--config", "absent.toml"], "absent.toml")
