import json
import os
import pty
import subprocess

from programs import BUILD, ProgramTest


class TrainCifar(ProgramTest):
    def weights_after(self, *flags):
        self.train("--out", "run", "--overwrite", *flags)
        return self.read("run/model.safetensors")

    def test_a_run_says_what_it_uses_and_leaves_its_files(self):
        output = self.train()
        self.assertRegex(
            output, r"^device +cpu, (AVX-512|AVX2|baseline), \d+ threads? \(no GPU: .+\)\nprecision +fp32"
        )
        self.assertNotRegex(output, "[\r\x1b]")
        (run,) = (self.folder / "runs").iterdir()
        self.assertEqual(
            sorted(path.name for path in run.iterdir()),
            [
                ".mantissa-files",
                "checkpoint.safetensors",
                "config.json",
                "events.out.tfevents.mantissa",
                "metrics.jsonl",
                "model.safetensors",
                "plan.json",
                "report.html",
                "run.toml",
                "statistics.jsonl",
                "summary.json",
            ],
        )
        summary = self.summary(run)
        self.assertEqual((summary["steps"], summary["skipped_steps"]), (20, 0))
        self.assertGreater(summary["seconds"], 0)
        self.assertTrue(output.endswith(f"test accuracy {100 * summary['test_accuracy']:.2f}%\n"))
        records = [json.loads(line) for line in self.read(run / "metrics.jsonl").splitlines()]
        self.assertEqual([record["step"] for record in records if "test_accuracy" in record], [10, 20])

    def test_a_terminal_gets_a_progress_bar(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [BUILD / "bin/train_cifar", "--precision", "fp16", "--max-steps", "1"]
        subprocess.run(command, cwd=self.folder, env=self.environment, stdout=terminal, check=True)
        shown = b""
        while b"test accuracy" not in shown:
            shown += os.read(screen, 65536)
        self.assertRegex(shown.decode(), r"\[=+\] 100% loss [\d.]+  \d+ images/s  scale \d+  0:00 left")

    def test_runs_repeat_and_every_training_flag_matters(self):
        flags = [
            "",
            "--seed 1",
            "--no-shuffle",
            "--flip",
            "--crop 2",
            "--epochs 1",
            "--batch-size 7",
            "--lr 0.01",
            "--momentum 0",
            "--optimizer adamw",
            "--weight-decay 0.1",
            "--clip-norm 0.01",
            "--schedule cosine",
            "--warmup 5",
            "--precision tf32",
            "--precision bf16",
            "--precision bf16 --opt-level O3",
            "--precision bf16 --exempt conv*,fc3",
            "--precision bf16 --deny linear",
            "--precision fp8",
            "--forward-format e3m4",
            "--gradient-format e4m3",
            "--precision fp8-hybrid",
            "--precision fp8-hybrid --output-fused fc*",
            "--precision fp16",
            "--precision fp16 --loss-scale 1",
        ]
        weights = [self.weights_after(*flag.split()) for flag in flags]
        self.assertEqual(len(set(weights)), len(flags))
        self.assertEqual(self.weights_after(), weights[0])

    def test_a_resumed_run_ends_as_an_unbroken_one_does(self):
        flags = [
            "--precision",
            "fp16",
            "--opt-level",
            "O2",
            "--schedule",
            "linear",
            "--flip",
            "--log-every",
            3,
        ]
        self.train(*flags, "--out", "whole")
        self.train(*flags, "--out", "parts", "--max-steps", 7)
        self.assertEqual(self.summary("parts")["steps"], 7)
        self.assertIn("resuming after step 7", self.train(*flags, "--out", "parts", "--resume"))
        for name in ("model.safetensors", "metrics.jsonl"):
            self.assertEqual(self.read(f"parts/{name}"), self.read(f"whole/{name}"))

    def test_zero_epochs_evaluate_the_given_weights(self):
        self.train("--out", "trained")
        self.train("--out", "again", "--init", "trained/model.safetensors", "--epochs", 0, "--seed", 5)
        self.assertEqual(self.summary("again")["steps"], 0)
        self.assertEqual(self.summary("again")["test_loss"], self.summary("trained")["test_loss"])

    def test_the_plan_shows_a_policy_file_as_the_flags_edit_it(self):
        (self.folder / "policy.json").write_text('{"precision": "fp16", "layers": {"conv1": "bf16"}}')
        plan = self.train("--policy", "policy.json", "--exempt", "fc3", "--plan")
        for row in (
            "conv1 +conv2d +bf16,",
            "fc2 +linear +fp16,",
            "fc3 +linear +fp32,",
            "cross_entropy +fp32,",
        ):
            self.assertRegex(plan, row)
        self.assertFalse((self.folder / "runs").exists())

    def test_a_recipe_is_printed_edited_and_loaded(self):
        printed = self.run_program("bin/mantissa", "policy", "--precision", "nvfp4", "--exempt", "fc3").stdout
        (self.folder / "policy.json").write_text(printed)
        self.assertEqual(
            self.weights_after("--policy", "policy.json"),
            self.weights_after("--precision", "nvfp4", "--exempt", "fc3"),
        )
        (self.folder / "policy.json").write_text(printed.replace("e2m1", "e3m1"))
        plan = self.train("--policy", "policy.json", "--plan")
        self.assertIn("custom over bf16 (O1), emulated", plan)
        self.assertRegex(
            plan, r"fc1 +linear +e3m1/1x16, e3m1/16x16, bf16 .*emulated +e3m1/1x16/stochastic x .*rotated"
        )
        self.assertRegex(plan, r"fc3 +linear +bf16, bf16")

    def test_emulation_is_announced(self):
        self.environment["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        self.assertIn("bf16 (O1), emulated", self.train("--precision", "bf16", "--plan"))
        self.assertRegex(
            self.train("--precision", "tf32", "--plan"), r"fc1 +linear +tf32, tf32, fp32 .*emulated"
        )

    def test_text_in_the_report_stays_text(self):
        self.train("--out", "run", "--precision", "bf16", "--exempt", "fc[1<script>]", "--epochs", 0)
        self.assertIn(b"&#60;script&#62;", self.read("run/report.html"))
        self.assertNotIn(b"<script>", self.read("run/report.html"))

    def test_divergence_has_its_own_status(self):
        self.assert_refused(["--lr", "1e20", "--epochs", 5], "training diverged", status=3)
