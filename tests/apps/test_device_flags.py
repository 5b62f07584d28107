from language import FLAGS as LANGUAGE_FLAGS
from language import write_language_files
from programs import ProgramTest
from texts import FLAGS, write_corpus


class OnTheStandInGpu(ProgramTest):
    trainer = "tests/train_cifar_on_host_gpu"

    def weights_after(self, run, *flags):
        self.train("--out", run, "--max-steps", 12, *flags)
        return self.read(f"{run}/model.safetensors")

    def test_auto_takes_the_gpu_and_its_fastest_safe_precision(self):
        plan = self.train("--plan")
        self.assertRegex(
            plan, r"device +cuda, host stand-in, sm_90, with graphs\nprecision +bf16 \(O1\), no loss"
        )
        self.assertRegex(plan, r"conv1 +conv2d +bf16.* cuDNN, padded\n")
        self.assertRegex(plan, r"fc1 +linear +bf16.* cuBLASLt\n")
        self.environment["HOST_GPU_OLD"] = "1"
        self.assertRegex(self.train("--plan"), "precision +fp32")
        self.assertIn("bf16 (O1), emulated", self.train("--plan", "--precision", "bf16"))

    def test_fp8_is_native_in_linear_layers_unless_emulation_is_forced(self):
        plan = self.train("--precision", "fp8", "--plan")
        self.assertRegex(plan, "conv1 .*cuDNN, emulated")
        self.assertRegex(plan, "fc2 .*cuBLASLt, padded, native")
        self.assertNotIn("native", self.train("--precision", "fp8", "--plan", "--emulate"))
        self.assertNotIn("native", self.train("--precision", "mxfp8", "--plan"))

    def test_graphs_and_resuming_change_no_bit(self):
        whole = self.weights_after("whole", "--precision", "fp16")
        self.weights_after("parts", "--precision", "fp16", "--no-graph", "--max-steps", 5)
        self.assertEqual(self.weights_after("parts", "--precision", "fp16", "--resume"), whole)
        self.assertEqual(self.read("parts/metrics.jsonl"), self.read("whole/metrics.jsonl"))

    def test_a_run_moves_between_devices(self):
        self.weights_after("cpu", "--precision", "fp32", "--device", "cpu")
        self.weights_after("both", "--precision", "fp32", "--nondeterministic", "--max-steps", 5)
        self.weights_after("both", "--precision", "fp32", "--device", "cpu", "--resume")
        self.assertAlmostEqual(self.summary("both")["test_loss"], self.summary("cpu")["test_loss"], places=5)

    def test_divergence_is_not_missed_at_the_end_of_a_run(self):
        flags = ["--lr", "1e20", "--epochs", 3, "--batch-size", 1, "--max-steps", 23, "--precision", "fp32"]
        self.assert_refused(flags, "training diverged", status=3)

    def test_bart_trains_and_translates_as_on_the_cpu(self):
        write_corpus(self.folder)
        for device in ("cpu", "cuda"):
            flags = [*FLAGS, "--device", device, "--precision", "fp32", "--max-steps", 12, "--out", device]
            self.run_program("tests/train_bart_on_host_gpu", *flags)
        self.assertAlmostEqual(self.summary("cuda")["test_loss"], self.summary("cpu")["test_loss"], places=3)
        self.assertEqual(self.read("cuda/translations.txt"), self.read("cpu/translations.txt"))

    def test_bart_in_16_bits_pads_its_batches_and_learns_as_much(self):
        write_corpus(self.folder)
        for device in ("cpu", "cuda"):
            flags = [*FLAGS, "--device", device, "--precision", "bf16", "--max-steps", 12, "--out", device]
            self.run_program("tests/train_bart_on_host_gpu", *flags)
        # Padding moves the draws of dropout, so the two runs differ as two seeds do.
        self.assertAlmostEqual(self.summary("cuda")["test_loss"], self.summary("cpu")["test_loss"], delta=0.1)

    def test_decoders_train_as_on_the_cpu(self):
        write_language_files(self.folder)
        for name, precision, tolerance in [("llama", "fp32", 1e-4), ("gpt2", "bf16", 0.01)]:
            flags = [
                *LANGUAGE_FLAGS,
                "--model-config",
                f"{name}.json",
                "--precision",
                precision,
                "--lr",
                0.01,
            ]
            for device in ("cpu", "cuda"):
                run = ["--epoch-steps", 12, "--device", device, "--out", device, "--overwrite"]
                self.run_program("tests/train_gpt_on_host_gpu", *flags, *run)
            losses = [self.summary(device)["test_loss"] for device in ("cpu", "cuda")]
            self.assertAlmostEqual(*losses, delta=tolerance)
