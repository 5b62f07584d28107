from programs import ProgramTest


class BadInput(ProgramTest):
    """Each mistake gives one line that names its cause, and exit status 2."""

    def test_wrong_flags(self):
        for flags, message in {
            "--epoch 1": "--epoch",
            "--epochs -1": "--epochs: needs a whole number",
            "--epochs 1.5": "--epochs: needs a whole number",
            "--batch-size 0": "--batch-size",
            "--lr fast": "--lr",
            "--lr nan": "learning rate",
            "--momentum 1": "momentum",
            "--clip-norm 0": "gradient norm",
            "--crop 33": "crop padding",
            "--threads 0": "--threads",
            "--model lenet5": "lenet",
            "--precision half": "use one of fp32, tf32, bf16, fp16, fp8",
            "--precision bf16 --emulate": "need a recipe",
            "--precision fp8 --output-fused fc4": "no layer matches",
            "--forward-format e9m9": "e9m9",
            "--opt-level 02": "with the letter O",
            "--loss-scale 0": "--loss-scale",
            "--deny sofmax": "the nearest are: softmax",
            "--allow exp --deny exp": "both --allow and --deny",
            "--exempt fc4": "no layer matches 'fc4'",
            "--policy absent.json": "absent.json",
            "--init absent.safetensors": "absent.safetensors",
            "--data absent": "there is no data folder absent",
            "--resume": "--out",
            "--out empty --resume": "cannot resume",
        }.items():
            with self.subTest(flags):
                self.assert_refused(flags.split(), message)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["data"])

    def test_a_device_is_never_substituted(self):
        self.assert_refused(["--device", "cuda"], "cannot use the device cuda")

    def test_damaged_data(self):
        batch = self.batches / "data_batch_3.bin"
        intact = batch.read_bytes()
        batch.write_bytes(intact[:-1])
        self.assert_refused([], "data_batch_3.bin is cut short")
        batch.write_bytes(b"\x63" + intact[1:])
        self.assert_refused([], "data_batch_3.bin has the label 99 in record 0")
        batch.unlink()
        self.assert_refused([], "data_batch_3.bin is missing; run with --download")

    def test_an_earlier_run_is_never_lost(self):
        self.train("--out", "run")
        before = {path: path.read_bytes() for path in (self.folder / "run").iterdir()}
        self.assert_refused(["--out", "run"], "already holds a run")
        self.assert_refused(["--out", "run", "--resume", "--lr", 0.1], "lr was '0.001' and is now '0.1'")
        self.assert_refused(["--out", "run", "--overwrite", "--exempt", "fc9"], "fc9")
        self.assertEqual({path: path.read_bytes() for path in (self.folder / "run").iterdir()}, before)

    def test_other_peoples_files_are_never_replaced(self):
        for name in ("metrics.jsonl", "config.json", "report.html"):
            (self.folder / name.replace(".", "_")).mkdir()
            (self.folder / name.replace(".", "_") / name).write_text('{"step": 1}')
            self.assert_refused(["--out", name.replace(".", "_")], f"{name} would be replaced")
        self.assert_refused(
            ["compare", "bf16", "--out", "report_html"], "would be replaced", program="bin/mantissa"
        )
        self.train("--out", "run")
        before = {path: path.read_bytes() for path in (self.folder / "run").iterdir()}
        self.assert_refused(
            ["compare", "bf16", "--out", "run", "--overwrite"], "a single run", program="bin/mantissa"
        )
        hopeless = ["--model", "resnet9", "--image-size", 8, "--batch-size", 1]
        self.assert_refused([*hopeless, "--out", "run", "--overwrite"], "batch_norm")
        self.assertEqual({path: path.read_bytes() for path in (self.folder / "run").iterdir()}, before)
