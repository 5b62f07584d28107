"""What a run reports is true of the data and the weights that it was given."""

import os
import re
import shutil
import struct

from pictures import GREY, picture_files, raw_png, write_files
from programs import ProgramTest, join_safetensors, split_safetensors, tensors_in


class Figures(ProgramTest):
    def setUp(self):
        super().setUp()
        write_files(self.folder / "pets", picture_files(classes=("cat", "dog", "ship"), count=40))
        self.train("--data", "pets", "--lr", 0.01, "--out", "run")

    def evaluated(self, *flags):
        self.output = self.train(
            "--data", "pets", "--init", "run", "--epochs", 0, "--out", "again", "--overwrite", *flags
        )
        return self.summary("again")["test_loss"]

    def edit_weights(self, path, edit):
        self.write(path, join_safetensors(*edit(*split_safetensors(self.read(path)))))

    def test_renamed_classes_keep_their_labels(self):
        (self.folder / "pets/ship").rename(self.folder / "pets/Ship")
        self.assertAlmostEqual(self.evaluated(), self.summary("run")["test_loss"], places=6)
        self.assertIn("(cat, dog, ship)", self.output)

    def test_other_classes_get_a_new_last_layer(self):
        (self.folder / "pets/ship").rename(self.folder / "pets/boat")
        trained = tensors_in(self.read("run/model.safetensors"))
        for _ in ("as many", "fewer"):
            self.evaluated()
            self.assertIn("starts with a new last layer, fc3", self.output)
            loaded = tensors_in(self.read("again/model.safetensors"))
            self.assertEqual(
                {name for name in trained if loaded[name] != trained[name]}, {"fc3.weight", "fc3.bias"}
            )
            shutil.rmtree(self.folder / "pets/boat", ignore_errors=True)

    def test_names_that_differ_in_composition_are_one_class(self):
        write_files(self.folder / "set/train", picture_files(classes=("e\u0301meu", "fox")))
        write_files(self.folder / "set/test", picture_files(classes=("\u00c9meu", "fox"), count=2))
        output = self.train("--data", "set", "--epochs", 0)
        self.assertIn("2 classes (fox, \u00e9meu)", output)
        self.assertIn("2 of the 4 test images also occur in the training set", output)

    def test_all_bad_images_are_named_and_16_bits_are_reported(self):
        bad = {f"cat/bad{number}.jpg": b"\xff\xd8\xff" * number for number in range(4)}
        write_files(self.folder / "pets", bad)
        errors = self.run_program(self.trainer, "--data", "pets", status=2).stderr
        self.assertEqual(re.findall(r"cat/bad\d.jpg", errors), list(bad))
        self.assertEqual(self.evaluated("--skip-bad-images"), self.summary("run")["test_loss"])
        self.write("pets/cat/deep.png", raw_png([struct.pack(">2H", 1030, 1270)], GREY, 16))
        self.evaluated("--skip-bad-images")
        self.assertIn("cut 1 images from 16 bits", self.output)

    def test_outputs_that_are_not_finite_give_no_figure(self):
        def filled(value):
            def fill(metadata, tensors):
                values = {
                    name: struct.pack("<f", value) * (len(data) // 4)
                    for name, (_, _, data) in tensors.items()
                }
                return metadata, {name: (*entry[:2], values[name]) for name, entry in tensors.items()}

            return fill

        for value, status in ((float("nan"), 2), (1e30, 3)):
            self.edit_weights("run/model.safetensors", filled(value))
            self.assert_refused(
                ["--data", "pets", "--init", "run", "--epochs", 0, "--out", status], "not finite", status
            )
            self.assertFalse((self.folder / f"{status}/summary.json").exists())
            for command in (["export", "run", "--onnx", "m.onnx"], ["predict", "run", "pets/cat/00.png"]):
                self.assert_refused(command, "not finite", program="bin/mantissa")
        self.assertFalse((self.folder / "m.onnx").exists())

    def test_a_damaged_checkpoint_starts_no_run(self):
        def flip(metadata, tensors):
            return metadata, tensors | {"model.fc3.bias": ("F32", [3], bytes(12))}

        self.edit_weights("run/checkpoint.safetensors", flip)
        self.assert_refused(
            ["--data", "pets", "--init", "run/checkpoint.safetensors"], "do not match its checksum"
        )

    def test_export_gives_each_channels_normalisation(self):
        self.train("--model", "airbench", "--epochs", 0, "--no-test-views", "--out", "air")
        formula = "(pixel / 255 - [0.4914, 0.4822, 0.4465]) / [0.247, 0.2435, 0.2616]"
        self.assertIn(formula, self.mantissa("export", "air", "--onnx", "m.onnx").stdout)
        self.assertIn(formula.encode(), self.read("m.onnx"))

    def test_evaluation_takes_no_more_memory_than_training(self):
        self.write("test.pgm", b"P5 1 1 255\n\0")
        for number in range(200):
            self.write(
                f"big/{'test' if number > 3 else 'train'}/{number % 2}/{number}.pgm", self.read("test.pgm")
            )
        flags = [
            "--data",
            "big",
            "--model",
            "mnist-cnn",
            "--image-size",
            256,
            "--batch-size",
            1,
            "--threads",
            1,
        ]
        process = self.start(*flags, "--max-steps", 1)
        _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        # The first layer's output alone would take 840 MB for all the test images.
        self.assertLess(usage.ru_maxrss, 800_000)

    def test_weights_that_may_have_seen_the_test_images_are_named(self):
        self.evaluated()
        self.assertNotIn("too high", self.output)
        shutil.copytree(self.folder / "pets", self.folder / "set/train")
        write_files(self.folder / "set/test", picture_files(classes=("cat", "dog"), seed=1))
        self.train("--data", "set", "--out", "on-all")
        for earlier, later in (("on-all", "second"), ("second", "third")):
            self.assertIn("too high", self.train("--data", "pets", "--init", earlier, "--out", later))

    def make_first_release_run(self):
        """Its checkpoint has no split, and fingerprints of other pixels."""

        def age(metadata, tensors):
            del metadata["settings.split"], metadata["settings.clear_of_held_out"]
            shapes = {"training": "[108, 3, 16, 16]", "test": "[12, 3, 16, 16]"}
            return metadata | {
                f"settings.{name}_data": f"{shape}, checksum 0" for name, shape in shapes.items()
            }, tensors

        self.edit_weights("run/checkpoint.safetensors", age)
        (self.folder / "run/summary.json").unlink()

    def test_a_stored_run_keeps_the_split_that_it_began_with(self):
        self.make_first_release_run()
        self.assert_refused(["--out", "run", "--resume"], "training_data was")
        # The resizer has changed, so with one such image the pixels cannot be checked.
        self.write("pets/dog/39.png", raw_png([b"\0"], GREY))
        self.evaluated()
        self.assertIn("108 training and 12 test images", self.output)
        self.write("pets/cat/later.tif", "not read by the first release")
        for epochs in (3, 4):
            output = self.train("--out", "run", "--resume", "--epochs", epochs)
            self.assertIn("108 training and 12 test images", output)
            self.assertEqual("decoded its images otherwise" in output, epochs == 3)
        (self.folder / "pets/cat/later.tif").unlink()
        self.write("pets/cat/00.png", self.read("pets/dog/00.png"))
        self.assert_refused(["--out", "run", "--resume", "--epochs", 5], "decoded_anew was")
        self.write("pets/cat/new.png", self.read("pets/dog/01.png"))
        self.evaluated()
        self.assertIn("the test figures are too high if", self.output)
