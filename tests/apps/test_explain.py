import json
import re
import signal
import statistics
import subprocess
from html.parser import HTMLParser

from pictures import pictures, png, write_files
from programs import BUILD, ProgramTest


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html.decode())

    def handle_starttag(self, tag, attrs):
        self.tags += [tag, *(name for name, _ in attrs)]

    def handle_data(self, data):
        self.text += data


class Explain(ProgramTest):
    def mantissa(self, *arguments):
        return self.run_program("bin/mantissa", *arguments).stdout

    def records(self, path):
        return [json.loads(line) for line in self.read(path).splitlines()]

    def test_a_diverged_run_says_why_and_keeps_its_last_good_checkpoint(self):
        flags = ["--precision", "fp16", "--loss-scale", 1, "--lr", 300, "--warmup", 90]
        flags += ["--checkpoint-every", 1, "--epochs", 9]
        message = self.run_program(self.trainer, *flags, "--out", "run", status=3).stderr
        self.assertRegex(message, r"It starts in \w+ \(\w+, forward\), where the \w+ overflows fp16")
        self.assertIn("lower the learning rate", message)
        diagnosis = json.loads(self.read("run/diagnosis.json"))
        self.assertEqual((diagnosis["diverged"], diagnosis["cause"]), (True, "overflow"))
        # The last step that counted was the fatal one.
        self.assertLess(
            int(re.search(r"The checkpoint is from step (\d+)", message)[1]), diagnosis["step"] - 20
        )
        self.assertIn(diagnosis["text"], Page(self.read("run/report.html")).text)
        self.assertFalse((self.folder / "run/summary.json").exists())
        self.assertEqual(
            [path.name for path in self.folder.glob("run/checkpoint*")], ["checkpoint.safetensors"]
        )
        self.train("--init", "run", "--epochs", 0)

    def test_a_short_run_that_only_skips_has_diverged(self):
        self.assert_refused(
            ["--precision", "fp16", "--loss-scale", 1e9, "--max-steps", 3], "lower the loss scale", 3
        )

    def test_retrying_loses_no_step(self):
        flags = ["--precision", "fp8-direct", "--batch-size", 1, "--epochs", 1]
        self.train(*flags, "--out", "skips")
        self.train(*flags, "--out", "retries", "--retry-overflow")
        self.assertGreater(self.summary("skips")["skipped_steps"], 0)
        self.assertEqual(self.summary("retries")["skipped_steps"], 0)
        self.assertGreater(self.summary("retries")["retried_steps"], 0)

    def test_watching_changes_no_result_and_resumes(self):
        flags = ["--model", "mnist-cnn", "--precision", "nvfp4", "--batch-size", 10]
        self.train(*flags, "--out", "plain")
        self.train(*flags, "--out", "whole", "--stats-every", 3)
        self.train(*flags, "--out", "parts", "--stats-every", 3, "--max-steps", 7)
        self.train("--out", "parts", "--resume")
        self.train(*flags, "--out", "timed", "--profile", "--stats-every", 1)
        for run in ("whole", "parts", "timed"):
            for name in ("model.safetensors", "metrics.jsonl"):
                self.assertEqual(self.read(f"{run}/{name}"), self.read(f"plain/{name}"))
        self.assertEqual(self.read("parts/statistics.jsonl"), self.read("whole/statistics.jsonl"))
        records = self.records("whole/statistics.jsonl")
        self.assertEqual([record["step"] for record in records], [3, 6, 9, 12])
        layer = records[0]["layers"][2]
        self.assertEqual((layer["layer"], layer["weight"]["format"]), ("layer2.0", "e2m1/16x16"))
        for role in ("weight", "input", "output", "weight_gradient", "input_gradient", "output_gradient"):
            self.assertAlmostEqual(sum(layer[role]["histogram"]) / 1e6 + layer[role]["zero"], 1, places=4)

    def test_underflow_is_found_and_scaling_cures_it(self):
        flags = [
            "--precision",
            "fp8-direct",
            "--batch-size",
            40,
            "--stats-every",
            2,
            "--overwrite",
            "--out",
            "run",
        ]
        output = self.train(*flags, "--loss-scale", 0.01)
        self.assertRegex(
            output, r"Underflow of e5m2\S* in the \w+ gradient of fc3 .* loss scale of 0.01 is too low"
        )
        self.assertIn("Underflow of e5m2", Page(self.read("run/report.html")).text)
        self.assertNotIn("Underflow", self.train(*flags, "--loss-scale", 16384))
        self.assertRegex(
            self.train("--precision", "fp16", "--loss-scale", 1e-9), "Underflow .* output gradient of fc3"
        )

    def test_a_profile_gives_a_verdict_and_a_trace(self):
        output = self.train("--precision", "fp16", "--profile", "--out", "run")
        self.assertRegex(output, r"conv2 +conv2d +fp16 +\w+.*, emulated( +[\d.]+){5}")
        self.assertRegex(output, r"fp16 was .* than fp32: forward and backward take")
        events = [
            event for event in json.loads(self.read("run/trace.json"))["traceEvents"] if event["ph"] == "X"
        ]
        own = [event for event in events if event["tid"] == 1 and event["name"] == "fc1 linear"]
        self.assertEqual([event["cat"] for event in own], ["forward", "backward"] * 19)
        self.assertEqual(sorted(own, key=lambda event: event["ts"]), own)

    def test_one_page_shows_several_runs_and_their_names_stay_text(self):
        name = "<img src=x onerror=alert(1)>"
        write_files(
            self.folder / "set", {f"{key}.png": png(v, 16) for key, v in pictures(("a", name)).items()}
        )
        self.train("--data", "set", "--out", name, "--precision", "fp16")
        self.train("--out", "other")
        self.mantissa("report", name, "other", "--out", "both.html")
        page = Page(self.read("both.html"))
        self.assertIn(f"{name}, a", page.text)
        self.assertEqual(page.tags.count("details"), 10)
        self.assertFalse({"img", "script", "link", "src", "href", "onerror"} & set(page.tags))

        (self.folder / "mine.html").write_text("mine")
        (self.folder / "other/plan.json").write_text('{"table": 1}')
        for arguments, message in (
            ([name, "--out", "mine.html"], "mantissa did not write it"),
            (["data"], "data is not the folder of a run"),
            (["other"], "is not as a run writes it"),
        ):
            self.assert_refused(["report", *arguments], message, program="bin/mantissa")

    def test_a_comparison_pairs_its_runs_and_can_be_stopped(self):
        self.mantissa("tune", "--precision", "mxfp4", "--budget", 0.3, "--out", "tuned.json")
        flags = ["compare", "bf16,tuned.json", "--seed", 4, "--epochs", 8, "--lr", 0.01, "--json"]
        whole = json.loads(self.mantissa(*flags, "--out", "whole"))["candidates"]
        self.assertEqual([candidate["name"] for candidate in whole], ["fp32", "bf16", "tuned.json"])
        differences = [ours - base for ours, base in zip(whole[2]["values"], whole[0]["values"])]
        self.assertAlmostEqual(whole[2]["difference"], statistics.mean(differences))
        self.assertAlmostEqual(
            whole[2]["margin"], 4.302653 * statistics.stdev(differences) / 3**0.5, places=5
        )
        self.train("--policy", "tuned.json", "--seed", 5, "--epochs", 8, "--lr", 0.01, "--out", "alone")
        self.train("--config", "whole/tuned_json-seed5/run.toml", "--out", "again")
        for run in ("alone", "again"):
            self.assertEqual(
                self.read(f"{run}/model.safetensors"), self.read("whole/tuned_json-seed5/model.safetensors")
            )

        command = [BUILD / "bin/mantissa", *map(str, flags), "--out", "parts"]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stderr=subprocess.PIPE
        ) as process:
            process.stderr.readline()
            process.send_signal(signal.SIGINT)
            self.assertNotEqual(process.wait(), 0)
        self.assert_refused([*flags, "--out", "parts"], "already holds a comparison", program="bin/mantissa")
        self.assert_refused(
            [*flags, "--out", "parts", "--resume", "--lr", 1], "lr was", program="bin/mantissa"
        )
        shorter = ["compare", "--out", "whole", "--resume", "--epochs", 1]
        self.assertIn("cannot be cut to 10", self.run_program("bin/mantissa", *shorter, status=2).stderr)
        parts = json.loads(self.mantissa("compare", "--out", "parts", "--resume"))["candidates"]
        self.assertEqual(
            [candidate["values"] for candidate in parts], [candidate["values"] for candidate in whole]
        )

    def test_a_run_that_diverges_does_not_end_the_comparison(self):
        output = self.mantissa("compare", "fp16", "--loss-scale", 1e9, "--seeds", 2, "--out", "runs")
        self.assertRegex(output, r"\nfp16 +- +- +- +- +2, of which 2 diverged\n")

    def test_mistakes(self):
        (self.folder / "odd.json").write_text('{"precision": "bf16", "layers": {"fc9": "exempt"}}')
        for arguments, message in {
            "compare": "name what to compare",
            "compare fp9": "'fp9' is no policy file",
            "compare bf16 odd.json": "no layer matches 'fc9'",
            "compare bf16 bf16": "twice",
            "compare bf16 --dropout 0": "does not apply to the model 'lenet'",
            "tune": "name the precision",
            "tune --precision fp32": "nothing to tune",
            "tune --precision fp8 --budget 0": "positive budget",
            "tune --precision fp8 --budget 1e-6": "no choice of layers meets",
            "tune --precision fp8 --out odd.json": "would be replaced",
        }.items():
            with self.subTest(arguments):
                self.assert_refused(arguments.split(), message, program="bin/mantissa")
