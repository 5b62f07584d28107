import json
import random
import struct

from programs import ProgramTest

SIDE = 12


def picture(label, noise):
    """Noise, with a bright band whose height is the label."""
    return bytes(
        noise.randrange(40) + (200 if row // 4 == label else 0) for row in range(SIDE) for _ in range(SIDE)
    )


def bitmap(grey):
    rows = [
        bytes(value for value in grey[row * SIDE :][:SIDE] for _ in "BGR") for row in reversed(range(SIDE))
    ]
    return struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + 3 * SIDE**2, 54, 40, SIDE, SIDE, 1, 24) + b"".join(rows)


class TrainMnist(ProgramTest):
    trainer = "bin/train_mnist"

    def setUp(self):
        super().setUp()
        self.noise = random.Random(0)
        folder = self.folder / "data" / "mnist"
        folder.mkdir()
        for stem, count in {"train": 90, "t10k": 30}.items():
            labels = bytes(n % 3 for n in range(count))
            pixels = b"".join(picture(label, self.noise) for label in labels)
            (folder / f"{stem}-images-idx3-ubyte").write_bytes(
                struct.pack(">4I", 0x803, count, SIDE, SIDE) + pixels
            )
            (folder / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + labels)

    def tool(self, *arguments):
        return self.run_program("bin/mantissa", *arguments).stdout

    def test_it_learns_in_each_precision(self):
        for precision in ("fp32", "bf16", "fp16", "fp8"):
            with self.subTest(precision):
                self.train("--precision", precision, "--batch-size", 10, "--out", precision)
                self.assertEqual(self.summary(precision)["test_accuracy"], 1)

    def test_batch_norm_resumes_bit_for_bit(self):
        flags = ["--precision", "fp16", "--opt-level", "O2", "--batch-size", 10]
        self.train(*flags, "--out", "whole")
        self.train(*flags, "--out", "parts", "--max-steps", 13)
        self.train(*flags, "--out", "parts", "--resume")
        self.assertEqual(self.read("parts/model.safetensors"), self.read("whole/model.safetensors"))

    def test_resnet9_adapts_to_the_data(self):
        self.train("--model", "resnet9", "--batch-size", 4, "--max-steps", 1, "--out", "run")
        config = json.loads(self.read("run/config.json"))
        self.assertEqual((config["channels"], config["height"], len(config["classes"])), (1, SIDE, 3))

    def test_airbench_learns_and_resumes_across_the_freezing_of_its_first_bias(self):
        flags = ["--model", "airbench", "--precision", "fp16", "--batch-size", 30, "--epochs", 4, "--crop", 1]
        self.assertIn("100.00% with six views", self.train(*flags, "--out", "whole"))
        self.train(*flags, "--out", "parts", "--max-steps", 8)
        self.train("--out", "parts", "--resume")
        for name in ("model.safetensors", "metrics.jsonl"):
            self.assertEqual(self.read(f"parts/{name}"), self.read(f"whole/{name}"))
        self.train("--model", "airbench", "--no-test-views", "--epochs", 0, "--out", "plain")
        self.assertNotIn("test_accuracy_one_view", self.summary("plain"))
        self.assert_refused(["--optimizer", "muon"], "needs a recipe with rates for the biases")
        self.assert_refused(["--model", "airbench", "--optimizer", "sgd"], "needs --lr")

    def test_predict_classifies_image_files(self):
        self.train("--batch-size", 10, "--out", "run")
        for label in range(3):
            (self.folder / f"{label}.bmp").write_bytes(bitmap(picture(label, self.noise)))
        self.assertRegex(self.tool("predict", "run", "2.bmp", "0.bmp"), r"^2.bmp\t2\t[01]\.\d+\n0.bmp\t0\t")
        answer = json.loads(self.tool("predict", "run", "1.bmp", "--json", "--precision", "fp16"))
        self.assertEqual(answer["label"], 1)
        self.assertAlmostEqual(sum(answer["probabilities"]), 1, places=5)
        for flags, message in {
            "predict run absent.png": "absent.png",
            "predict run run/config.json": "is not a JPEG, PNG",
            "predict data 1.bmp": "is not the folder of a finished run",
        }.items():
            self.assert_refused(flags.split(), message, program="bin/mantissa")

    def test_export_is_fp32_unless_asked(self):
        self.train("--precision", "fp16", "--max-steps", 1, "--out", "run")
        self.tool("export", "run", "--onnx", "plain.onnx")
        self.tool("export", "run", "--onnx", "mixed.onnx", "--mixed")
        self.assertNotIn(b"Cast", self.read("plain.onnx"))
        self.assertIn(b"Cast", self.read("mixed.onnx"))
        flags = ["export", "run", "--onnx", "run/model.safetensors"]
        self.assert_refused(flags, "mantissa did not write it", program="bin/mantissa")
