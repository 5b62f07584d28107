import json

from programs import ProgramTest


class Tools(ProgramTest):
    def test_fp32_takes_no_opt_level(self):
        for precision in ("fp32", "tf32"):
            flags = ["policy", "--precision", precision, "--opt-level", "O2"]
            self.assert_refused(flags, "choose bf16 or fp16", program="bin/mantissa")

    def test_bench_prints_one_json_object(self):
        flags = "bench --workload lenet-b4 --precision fp16 --device cpu --threads 1 --seconds 0.05 --json"
        result = json.loads(self.run_program("bin/mantissa", *flags.split()).stdout)
        self.assertEqual(
            (result["workload"], result["precision"], result["threads"]), ("lenet-b4", "fp16", 1)
        )
        self.assertAlmostEqual(result["samples_per_second"] * result["step_ms"], 4000)
        self.assertLess(result["skipped_steps"], result["steps"])

    def test_ops_lists_the_classes(self):
        listing = self.run_program("bin/mantissa", "ops").stdout
        for row in ("conv2d +lower", "softmax +fp32", "add +widest", "relu +as is", "reshape +never cast"):
            self.assertRegex(listing, row)

    def test_mistakes(self):
        for flags, message in {
            "": "name a command",
            "bench --workload lenet": "as in lenet-b128",
            "bench --workload vgg-b4": "'vgg'",
            "bench --seconds 0": "--seconds",
        }.items():
            with self.subTest(flags):
                self.assert_refused(flags.split(), message, program="bin/mantissa")
