import random
import shutil
import signal
import struct
import time

from programs import ProgramTest, tensors_in

STEPS = 1200
FLAGS = f"--model mnist-cnn --image-size 8 --precision fp8-delayed --loss-scale dynamic --flip --crop 1 \
          --optimizer adamw --schedule cosine --epochs {STEPS // 10} \
          --log-every 3 --stats-every 50 --threads 1".split()


class Resume(ProgramTest):
    def wait_for_log(self, process, size):
        log = self.folder / "run/metrics.jsonl"
        self.wait_until(process, lambda: log.exists() and log.stat().st_size >= size)

    def assert_same_results(self):
        for name in ("model.safetensors", "metrics.jsonl", "statistics.jsonl", "run.toml"):
            self.assertEqual(self.read(f"run/{name}"), self.read(f"whole/{name}"), name)
        ours, theirs = (tensors_in(self.read(f"{run}/checkpoint.safetensors")) for run in ("run", "whole"))
        self.assertLessEqual(
            {name for name in ours | theirs if ours[name] != theirs[name]}, {"extra.seconds"}
        )

    def test_twenty_kills_lose_nothing(self):
        flags = [*FLAGS, "--checkpoint-every", 2]
        self.train(*flags, "--out", "whole")
        chance = random.Random(0)
        # The log's length is the clock, so that each kill finds the run at work on a machine of any speed.
        sizes = [0, *sorted(chance.sample(range(len(self.read("whole/metrics.jsonl")) // 2), 19))]
        for size in sizes:
            process = self.start(*flags, "--out", "run", *["--resume"] * (size > 0))
            self.wait_for_log(process, size)
            time.sleep(chance.uniform(0, 0.01) * (size > 0))
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL)
        self.train(*flags, "--out", "run", "--resume")
        self.assert_same_results()

    def test_a_signal_saves_the_step_and_says_how_to_go_on(self):
        self.train(*FLAGS, "--out", "whole")
        logged = 0
        for turn, number in enumerate((signal.SIGINT, signal.SIGTERM)):
            process = self.start("--out", "run", *(["--resume"] if turn else FLAGS))
            self.wait_for_log(process, logged + 3000)
            process.send_signal(number)
            message = process.stderr.read()
            self.assertEqual(process.wait(), 1)
            logged = len(self.read("run/metrics.jsonl"))
            step = struct.unpack("<q", tensors_in(self.read("run/checkpoint.safetensors"))["extra.steps"])[0]
            self.assertIn(f"stopped by {number.name} after step {step}, which is saved", message)
            self.assertIn("go on with: train_cifar --out run --resume", message)
        self.train("--out", "run", "--resume")
        self.assert_same_results()

    def test_two_runs_cannot_share_a_folder(self):
        process = self.start("--out", "run", "--epochs", 100_000)
        self.wait_for_log(process, 1)
        for flags in ([], ["--resume"], ["--overwrite"]):
            self.assert_refused(["--out", "run", *flags], "run is in use by another run")
        self.assertIsNone(process.poll())

    def test_a_full_disk_leaves_the_earlier_checkpoint(self):
        self.train("--out", "whole")
        self.train("--out", "run", "--max-steps", 7)
        before = self.read("run/checkpoint.safetensors")
        (self.folder / "run/checkpoint.safetensors.mantissa-partial").symlink_to("/dev/full")
        self.assert_refused(
            ["--out", "run", "--resume"], "checkpoint.safetensors: No space left on device", status=1
        )
        self.assertEqual(self.read("run/checkpoint.safetensors"), before)
        self.train("--out", "run", "--resume")
        self.assert_same_results()

    def test_the_checkpoint_alone_resumes_or_starts_a_run(self):
        flags = ["--precision", "fp16", "--lr", 0.01]
        self.train(*flags, "--out", "whole")
        self.train(*flags, "--out", "first", "--max-steps", 13)
        (self.folder / "run").mkdir()
        shutil.copy(self.folder / "first/checkpoint.safetensors", self.folder / "run")
        self.train("--init", "run", "--out", "copy", "--epochs", 0)
        self.assertEqual(self.read("copy/model.safetensors"), self.read("first/model.safetensors"))
        self.train("--out", "run", "--resume")
        for name in ("model.safetensors", "config.json"):
            self.assertEqual(self.read(f"run/{name}"), self.read(f"whole/{name}"))

    def test_resuming_a_finished_run_changes_no_result(self):
        self.train("--out", "whole")
        self.train("--out", "run", "--epochs", 1)
        for _ in range(2):
            self.train("--out", "run", "--resume", "--epochs", 2)
            for name in ("model.safetensors", "metrics.jsonl"):
                self.assertEqual(self.read(f"run/{name}"), self.read(f"whole/{name}"))

    def test_a_finished_run_that_goes_on_has_no_stale_results(self):
        self.train("--out", "run", "--epochs", 1)
        process = self.start("--out", "run", "--resume", "--epochs", 100_000)
        self.wait_for_log(process, 2000)
        process.terminate()
        process.wait()
        self.assertIn(b"The run has not finished.", self.read("run/report.html"))
        self.train("--init", "run", "--out", "copy", "--epochs", 0)
        latest = tensors_in(self.read("run/checkpoint.safetensors"))["model.fc1.weight"]
        self.assertEqual(tensors_in(self.read("copy/model.safetensors"))["fc1.weight"], latest)

    def test_what_differs_is_named(self):
        self.train("--out", "run", "--max-steps", 3)
        resume = ["--out", "run", "--resume"]
        self.assert_refused(
            [*resume, "--precision", "bf16"], "the policy's precision was 'fp32' and is now 'bf16'"
        )
        self.assert_refused([*resume, "--seed", 1], "seed was '0' and is now '1'")
        checkpoint = self.folder / "run/checkpoint.safetensors"
        intact = checkpoint.read_bytes()
        checkpoint.write_bytes(intact[:100_000] + bytes([intact[100_000] ^ 1]) + intact[100_001:])
        self.assert_refused(resume, "it is damaged")
        checkpoint.write_bytes(intact)
        batch = self.batches / "data_batch_2.bin"
        batch.write_bytes(batch.read_bytes()[:-1] + b"\xff")
        self.assert_refused(resume, "training_data was")
