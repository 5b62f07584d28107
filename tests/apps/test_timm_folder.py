import array
import json
import math

from pictures import png
from programs import ProgramTest, join_safetensors

CONFIG = {
    "architecture": "resnet18",
    "num_classes": 2,
    "label_names": ["dark", "bright"],
    "pretrained_cfg": {"input_size": [3, 8, 8], "crop_pct": 0.5, "mean": [0.2] * 3, "std": [0.4] * 3},
}


def pass_through_weights():
    """Weights under which the second logit of an image in one colour is its normalised red, if positive."""
    tensors = {}

    def add(name, shape, fill=0.0, one_at=None):
        values = array.array("f", [fill]) * math.prod(shape)
        if one_at is not None:
            values[one_at] = 1
        tensors[name] = ("F32", shape, values.tobytes())

    def add_unit(conv, norm, shape, one_at=None):
        add(f"{conv}.weight", shape, one_at=one_at)
        for part, fill in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1 - 1e-5}.items():
            add(f"{norm}.{part}", shape[:1], fill)

    add_unit("conv1", "bn1", [64, 3, 7, 7], one_at=24)
    inputs = 64
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            add_unit(f"{block}.conv1", f"{block}.bn1", [width, inputs, 3, 3])
            add_unit(f"{block}.conv2", f"{block}.bn2", [width, width, 3, 3])
            if inputs != width:
                add_unit(f"{block}.downsample.0", f"{block}.downsample.1", [width, inputs, 1, 1], one_at=0)
            inputs = width
    add("fc.weight", [2, 512], one_at=512)
    add("fc.bias", [2])
    return tensors


class TimmFolder(ProgramTest):
    def test_training_from_it_keeps_its_preprocessing_in_memory_and_streamed(self):
        self.write("timm/model.safetensors", join_safetensors({"format": "pt"}, pass_through_weights()))
        self.write("timm/config.json", json.dumps(CONFIG))
        # Only the crop tells these apart correctly, as their frames are of the other class.
        for name, middle, frame in (("dark", 0, 255), ("bright", 153, 0)):
            for part in ("train", "test"):
                levels = [
                    middle if 12 <= x < 36 and 4 <= y < 28 else frame for y in range(32) for x in range(48)
                ]
                self.write(f"frames/{part}/{name}/0.png", png(levels, 48))
        expected = (math.log(2) + math.log(1 + math.exp(-(0.6 - 0.2) / 0.4))) / 2
        for way in ("--stream", "--no-stream"):
            self.train(
                "--init",
                "timm",
                "--data",
                "frames",
                "--epochs",
                0,
                "--precision",
                "fp32",
                way,
                "--out",
                way[2:],
            )
            self.assertAlmostEqual(self.summary(way[2:])["test_loss"], expected, places=4)
        answers = [
            self.mantissa("predict", run, "--json", "frames/test/bright/0.png").stdout
            for run in ("timm", "stream")
        ]
        self.assertEqual(*answers)

        # Formats that hold many images in a file are brought to its size too.
        for way in ("--stream", "--no-stream"):
            self.train("--init", "timm", "--batch-size", 8, "--max-steps", 2, way, "--out", f"cifar{way}")
        self.assertEqual(json.loads(self.read("cifar--stream/config.json"))["height"], 8)
        self.assertEqual(*(self.read(f"cifar{way}/model.safetensors") for way in ("--stream", "--no-stream")))

    def test_predict_and_export_follow_its_config(self):
        self.write("timm/model.safetensors", join_safetensors({"format": "pt"}, pass_through_weights()))
        self.write("timm/config.json", json.dumps(CONFIG))
        # The crop keeps only the middle, whose level is 0.6 of white.
        levels = [153 if 12 <= x < 36 and 4 <= y < 28 else 0 for y in range(32) for x in range(48)]
        self.write("framed.png", png(levels, 48))
        answer = json.loads(self.mantissa("predict", "timm", "--json", "framed.png").stdout)
        self.assertEqual((answer["class"], answer["label"]), ("bright", 1))
        self.assertAlmostEqual(answer["probabilities"][1], 1 / (1 + math.exp(-(0.6 - 0.2) / 0.4)), places=5)

        printed = self.mantissa("export", "timm", "--onnx", "model.onnx").stdout
        self.assertIn("to 8x8 with crop_pct 0.5, crop_mode center and interpolation bicubic", printed)
        self.assertIn(b"crop_pct 0.5", self.read("model.onnx"))

        self.write("timm/config.json", json.dumps(CONFIG | {"architecture": "resnet34"}))
        self.assert_refused(["predict", "timm", "framed.png"], "is missing", program="bin/mantissa")
        self.write("timm/config.json", json.dumps(CONFIG | {"global_pool": "max"}))
        self.assert_refused(["predict", "timm", "framed.png"], "global_pool must be", program="bin/mantissa")
