"""A command replaces only what it wrote, never an input, and only once the replacement is whole."""

import json
import shutil
import signal
import subprocess

from programs import ProgramTest
from texts import FLAGS, write_corpus

FOREIGN = "mantissa did not write it"
ENDLESS = ["--epochs", 100_000]


class Overwriting(ProgramTest):
    def setUp(self):
        super().setUp()
        self.train("--out", "run")
        self.earlier = self.contents_of("run")

    def test_a_replacement_that_is_killed_or_diverges_leaves_the_earlier_run(self):
        slow = ["--model", "resnet9", "--image-size", 128, "--batch-size", 1]
        process = self.start(*slow, "--out", "run", "--overwrite")
        self.wait_until(process, (self.folder / "run/mantissa-new-run/plan.json").exists)
        process.kill()
        process.wait()
        self.assertEqual(self.contents_of("run"), self.earlier | {"mantissa-new-run": False})
        flags = ["--out", "run", "--overwrite", "--lr", 1e30, "--batch-size", 1]
        self.assert_refused(
            flags, "See run/mantissa-new-run/report.html; the earlier run is kept in run", status=3
        )
        self.assertEqual(self.contents_of("run"), self.earlier | {"mantissa-new-run": False})
        self.assertIn(
            "goes on with the earlier one", self.run_program(self.trainer, "--out", "run", "--resume").stderr
        )
        self.assertEqual(self.read("run/model.safetensors"), self.earlier["model.safetensors"])

    def test_the_earlier_run_is_kept_until_its_replacement_has_finished(self):
        self.write("run/notes.txt", "mine")
        for seed in (1, 2):
            process = self.start(
                *ENDLESS, "--seed", seed, "--out", "run", "--overwrite", stdout=subprocess.PIPE
            )
            while "test loss" not in process.stdout.readline():
                self.assertIsNone(process.poll())
            process.send_signal(signal.SIGINT)
            self.assertIn("kept in run/mantissa-replaced-run", process.communicate()[1])
            kept = self.contents_of("run/mantissa-replaced-run")
            self.assertEqual(kept | {".mantissa-files": ""}, self.earlier | {".mantissa-files": ""})
        self.train("--out", "run", "--resume", "--max-steps", 1)
        self.assertEqual(set(self.contents_of("run")), {*self.earlier, "notes.txt"})
        self.assertEqual(self.summary("run")["settings"]["seed"], "2")

    def test_the_run_that_was_set_aside_can_be_started_from(self):
        shutil.copytree(self.folder / "run", self.folder / "aside")
        (self.folder / "aside").rename(self.folder / "run/mantissa-replaced-run")
        (self.folder / "run/summary.json").unlink()
        self.train("--init", "run/mantissa-replaced-run", "--out", "run", "--overwrite")
        self.assertEqual(
            self.read("run/mantissa-replaced-run/model.safetensors"), self.earlier["model.safetensors"]
        )
        self.train("--out", "run", "--overwrite")
        self.assertEqual(set(self.contents_of("run")), set(self.earlier))

    def test_no_file_of_the_users_is_replaced_whatever_its_name(self):
        for name in [
            *(name for name in self.earlier if name[0] != "."),
            "diagnosis.json",
            "checkpoint.previous.safetensors",
        ]:
            with self.subTest(name):
                shutil.copytree(self.folder / "run", self.folder / name)
                self.write(f"{name}/{name}", "mine")
                before = self.contents_of(name)
                self.assert_refused(
                    ["--out", name, "--overwrite"], f"{name} would be replaced, but {FOREIGN}"
                )
                self.assertEqual(self.contents_of(name), before)

    def test_files_that_are_not_in_the_way_stay(self):
        mine = {"trace.json": b'{"traceEvents":[]}', "translations.txt": b"x", "config.json.partial": b"y"}
        for name, contents in mine.items():
            self.write(f"run/{name}", contents)
        self.train("--out", "run", "--overwrite", "--model", "mnist-cnn")
        self.assertLessEqual(mine.items(), self.contents_of("run").items())

    def test_inputs_are_not_replaced(self):
        self.assert_refused(["--init", "run", "--out", "run", "--overwrite"], "it is an input")
        again = ["--config", "run/run.toml", "--out", "run", "--overwrite"]
        self.assert_refused([*again, "--lr", 0.1], "run.toml would be replaced, but it is an input")
        self.assertEqual(self.contents_of("run"), self.earlier)
        self.train(*again)
        self.assertEqual(set(self.contents_of("run")), set(self.earlier))

    def test_a_run_without_its_list_of_files_is_still_known(self):
        (self.folder / "run/.mantissa-files").unlink()
        self.train("--out", "other", "--seed", 1)
        self.write("run/model.safetensors", self.read("other/model.safetensors"))
        self.assert_refused(["--out", "run", "--resume"], FOREIGN)
        self.write("run/model.safetensors", self.earlier["model.safetensors"])
        self.write("run/references.txt", "mine")
        self.train("--out", "run", "--overwrite", "--model", "mnist-cnn")
        self.assertEqual(self.read("run/references.txt"), b"mine")
        self.assertEqual(json.loads(self.read("run/config.json"))["model_type"], "mnist-cnn")

    def test_each_command_replaces_only_its_own_output(self):
        commands = {
            "q": ["quantize", "run/model.safetensors", "--format", "e4m3", "--out"],
            "m.onnx": ["export", "run", "--onnx"],
            "page.html": ["report", "run", "--out"],
            "p.json": ["tune", "--precision", "bf16", "--batches", 1, "--budget", 9, "--overwrite", "--out"],
        }
        for name, command in commands.items():
            with self.subTest(command[0]):
                for _ in range(2):
                    self.mantissa(*command, name)
                self.write(f"own-{name}", "{}")
                for target in (f"own-{name}", "run/checkpoint.safetensors"):
                    self.assert_refused([*command, target], FOREIGN, program="bin/mantissa")
                self.assertEqual(self.read(f"own-{name}"), b"{}")
        self.assert_refused(
            [*commands["p.json"], "p.json", "--policy", "p.json"], "it is an input", program="bin/mantissa"
        )
        self.assertEqual(self.contents_of("run"), self.earlier)

    def test_a_comparison_keeps_its_runs_until_each_is_replaced(self):
        flags = ["compare", "bf16", "--seeds", 1, "--out", "study"]
        self.mantissa(*flags)
        results, weights = self.read("study/comparison.json"), self.read("study/bf16-seed0/model.safetensors")
        hopeless = ["--model", "resnet9", "--image-size", 8, "--batch-size", 1]
        self.mantissa(*flags, *hopeless, "--overwrite", status=2)
        self.assertEqual(
            (self.read("study/comparison.json"), self.read("study/bf16-seed0/model.safetensors")),
            (results, weights),
        )
        self.mantissa(*flags, "--resume", "--batch-size", 4, "--max-steps", 1)
        self.assertEqual(self.summary("study/bf16-seed0")["steps"], 1)
        self.write("study/comparison.json", "mine")
        self.assert_refused([*flags, "--overwrite"], FOREIGN, program="bin/mantissa")

    def test_output_that_cannot_be_written_is_an_error(self):
        self.write("one.pgm", b"P5 1 1 255\n\0")
        with open("/dev/full", "w") as full:
            for command in (["predict", "run", "one.pgm"], ["policy"], ["ops"], ["--help"]):
                self.assertIn(
                    "standard output: No space left", self.mantissa(*command, status=1, stdout=full).stderr
                )
            self.run_program(self.trainer, "--out", "other", status=1, stdout=full)
        self.assertEqual(self.read("other/model.safetensors"), self.earlier["model.safetensors"])


class Translating(ProgramTest):
    trainer = "bin/train_bart"

    def setUp(self):
        super().setUp()
        write_corpus(self.folder)

    def test_its_input_and_the_users_tokenizer_stay(self):
        hopeless = [*FLAGS, "--lr", 1e30, "--warmup", 0, "--batch-size", 1, "--out", "own"]
        self.run_program(self.trainer, *hopeless, status=3)
        self.write("own/sources.txt", "rot\n")
        self.write("own/references.txt", "red\n")
        self.write("own/tokenizer.json", "mine")
        before = self.contents_of("own")
        for more in ([], ["--overwrite"]):
            flags = [*FLAGS, "--out", "own", *more]
            self.assert_refused([*flags, "--test", "own/sources.txt", "own/references.txt"], "it is an input")
            self.assert_refused(flags, FOREIGN)
        self.assertEqual(self.contents_of("own"), before)

    def test_a_stop_at_the_very_end_loses_nothing_and_mixes_nothing(self):
        self.write("many.de", "rot grün Hund Katze rot grün Hund\n" * 20_000)
        flags = [*FLAGS, "--test", "many.de", "many.de", "--batch-size", 100, "--warmup", 0, "--out", "run"]
        self.train(*flags, "--max-steps", 0)
        before = self.contents_of("run")
        for sign in ("step 1/1", "test loss"):
            process = self.start("--out", "run", "--resume", "--max-steps", 1, stdout=subprocess.PIPE)
            while sign not in process.stdout.readline():
                self.assertIsNone(process.poll())
            process.send_signal(signal.SIGINT)
            self.assertIn("stopped by SIGINT after step 1", process.communicate()[1])
            self.assertFalse((self.folder / "run/summary.json").exists())
            for name in ("translations.txt", "model.safetensors"):
                self.assertEqual(self.read(f"run/{name}"), before[name])
        self.train("--out", "run", "--resume", "--max-steps", 1)
        self.assertEqual(json.loads(self.read("run/statistics.jsonl"))["step"], 1)
