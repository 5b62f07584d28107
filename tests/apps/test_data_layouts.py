import gzip
import json
import os
import random
import shutil
import struct
import tarfile
import zipfile

from pictures import GREY, PALETTE, RGB, RGBA, chunk, picture_files, pictures, png, write_files
from programs import ProgramTest


class DataLayouts(ProgramTest):
    """Data as people have it gives the weights that clean data does."""

    def weights(self, data, *flags):
        self.output = self.train("--data", data, "--out", "run", "--overwrite", "--epochs", 1, *flags)
        return self.read("run/model.safetensors")

    def classes(self):
        return json.loads(self.read("run/config.json"))["classes"]

    def write_pictures(self, folder, **options):
        write_files(self.folder / folder, picture_files(**options))

    def pack(self, folder, kind):
        return shutil.make_archive(self.folder / "packed" / "set", kind, self.folder, folder)

    def test_cifar_from_its_folder_its_parent_or_its_archive(self):
        expected = self.weights(self.batches)
        for data in (
            "data",
            "data/",
            ".",
            self.batches / "test_batch.bin",
            self.pack("data", "gztar"),
            "packed",
        ):
            self.assertEqual(self.weights(data), expected, data)
        for kind in ("zip", "xztar", "tar"):
            self.assertEqual(self.weights(self.pack("data", kind)), expected, kind)
        self.train("--config", "run/run.toml", "--out", "again")
        self.assertEqual(self.read("again/model.safetensors"), expected)

    def test_a_damaged_archive_is_named(self):
        archive = self.folder / self.pack("data", "gztar")
        intact = archive.read_bytes()
        for contents, message in (
            (intact[: len(intact) // 2], "set.tar.gz is cut short"),
            (intact[:-8] + bytes(4) + intact[-4:], "set.tar.gz is damaged"),
            (b"\n<!DOCTYPE html><html>Not found</html>", "looks like a web page"),
            (gzip.compress(b"words " * 500), "is not a zip, 7z or tar archive"),
        ):
            archive.write_bytes(contents)
            self.assert_refused(["--data", archive], message)
        huge = tarfile.TarInfo("data_batch_1.bin")
        huge.size = 5 << 30
        archive.write_bytes(gzip.compress(huge.tobuf() + bytes(10_000)))
        self.assert_refused(["--data", archive], "holds over 4 GiB")

    def test_other_editions_are_recognised_even_beside_other_data(self):
        self.write_pictures("mine/pets")
        write_files(self.folder, {"mine/cifar-10-batches-py/data_batch_1": b"\x80\x02"})
        self.assert_refused(["--data", "mine"], "Python (pickle) edition of CIFAR-10")
        write_files(
            self.folder, {f"cifar-100-python/{name}": b"\x80\x02" for name in ("meta", "train", "test")}
        )
        self.assert_refused(["--data", self.pack("cifar-100-python", "gztar")], "cifar-100-binary.tar.gz")

    def test_the_default_folder_never_gives_another_data_set(self):
        shutil.rmtree(self.batches)
        self.write_pictures("data/pets")
        self.assert_refused([], "found no CIFAR-10 files")
        self.write_pictures("data/more_pets")
        self.assert_refused(["--data", "data"], "holds several data sets")

    def test_cifar_100(self):
        noise = random.Random(0)
        records = b"".join(bytes([label // 5, label]) + noise.randbytes(3072) for label in (99, 0, 42, 7))
        names = [f"thing_{n}" for n in range(100)]
        files = {
            "train.bin": records,
            "test.bin": records,
            "fine_label_names.txt": "\r\n".join([*names, "", ""]).encode(),
        }
        write_files(self.folder / "c/cifar-100-binary", files)
        self.assertEqual(self.weights("c"), self.weights(self.pack("c", "gztar")))
        self.assertEqual(self.classes(), names)
        write_files(self.folder / "c/cifar-100-binary", {"test.bin": b"\0\x64" + records[2:]})
        self.assert_refused(["--data", "c"], "test.bin has the label 100 in record 0")

    def test_idx_files_in_a_zip_or_in_folders_of_their_own(self):
        pixels = random.Random(0).randbytes(4 * 256)
        images, labels = (
            struct.pack(">4I", 0x803, 4, 16, 16) + pixels,
            struct.pack(">2I", 0x801, 4) + b"\0\1\2\1",
        )
        files = {f"{split}-images-idx3-ubyte": images for split in ("train", "t10k")}
        files |= {f"{split}-labels-idx1-ubyte": labels for split in ("train", "t10k")}
        write_files(self.folder / "plain", files)
        write_files(self.folder / "nested", {f"{name}/{name}": data for name, data in files.items()})
        write_files(
            self.folder / "torch/MNIST/raw",
            {f"{name}.gz": gzip.compress(data) for name, data in files.items()},
        )
        expected = self.weights("plain")
        for data in (
            "nested",
            "torch",
            "torch/MNIST/raw/train-images-idx3-ubyte.gz",
            self.pack("torch", "zip"),
        ):
            self.assertEqual(self.weights(data), expected, data)
        self.weights("plain", "--image-size", "20x24")
        self.assertEqual(json.loads(self.read("run/config.json"))["width"], 24)

    def test_untidy_class_folders_train_as_tidy_ones(self):
        self.write_pictures("tidy")
        expected = self.weights("tidy")
        self.assertIn("29 training and 7 test images", self.output)
        self.assertEqual(self.classes(), ["cat", "dog", "train"])

        files = {
            "cat/Thumbs.db": b"x",
            "cat/._00.png": b"x",
            ".git/a.png": b"x",
            "__MACOSX/cat/a.png": b"x",
            "notes.txt": b"",
        }
        for number, (name, values) in enumerate(pictures().items()):
            files[name + (".png", ".PNG", " é.Png")[number % 3]] = png(
                values, 16, (GREY, RGB, PALETTE, RGBA)[number % 4]
            )
        doubled = [pictures()["dog/00"][y // 2 * 16 + x // 2] for y in range(32) for x in range(32)]
        files["dog/00.png"] = png(doubled, 32)
        write_files(self.folder / "up/untidy", files)
        self.assertEqual(self.weights(self.pack("up", "zip")), expected)
        (self.folder / "up/untidy/empty").mkdir()
        (self.folder / "up/untidy/cat/loop").symlink_to("..")
        self.assertEqual(self.weights("up"), expected)
        self.assertIn("resized 1 images to 16x16", self.output)
        self.assertIn("Thumbs.db and 2 more", self.output)

    def test_a_test_folder_is_matched_by_name(self):
        self.write_pictures("set/Train")
        self.write_pictures("set/val", classes=("DOG",), count=5)
        write_files(self.folder, {"set/test/unlabelled.png": png([0] * 256, 16)})
        self.weights("set")
        self.assertIn("36 training and 5 test images", self.output)
        self.assertIn("of 3 classes (cat, dog, train)", self.output)
        self.assertIn("did not use the images in set/test", self.output)
        self.write_pictures("set/val", classes=("dogs",))
        self.assert_refused(
            ["--data", "set"], "dogs is a class with no training images; the nearest are: dog"
        )

    def test_published_layouts_keep_their_test_images(self):
        for number, (train, test) in enumerate(
            (
                ("seg_train/seg_train", "seg_test/seg_test"),
                ("Training_Set", "evaluation"),
                ("train2017", "val2017"),
            )
        ):
            self.write_pictures(f"{number}/{train}", classes=("cat/images", "dog/a/b"))
            self.write_pictures(f"{number}/{test}", classes=("cat", "dog"), count=2)
            self.write_pictures(f"{number}/test", classes=("unknown",))
            self.weights(number)
            self.assertIn("24 training and 4 test images of 2 classes (cat, dog)", self.output)

    def test_links_in_an_archive_are_followed(self):
        self.write_pictures("set")
        (self.folder / "set/cat/link.png").symlink_to("../dog/00.png")
        os.link(self.folder / "set/cat/00.png", self.folder / "set/cat/twin.png")
        self.assertEqual(self.weights(self.pack("set", "gztar")), self.weights("set"))

    def test_every_image_is_checked_before_the_first_step(self):
        self.write_pictures("set")
        picture = png([1] * 256, 16)

        def claiming(width, height):
            return (
                picture[:8]
                + chunk(b"IHDR", struct.pack(">II", width, height) + picture[24:29])
                + picture[33:]
            )

        for contents, message in (
            (b"", "is empty"),
            (picture[:50], "is cut short"),
            (b"<html>", "is not data: it looks like a web page"),
            (claiming(16000, 16000), "is cut short or damaged"),
            (claiming(16385, 1), "is too large"),
        ):
            write_files(self.folder, {"set/dog/z.png": contents})
            self.assert_refused(["--data", "set", "--out", "run"], "set/dog/z.png " + message)
        self.assertFalse((self.folder / "run").exists())

    def test_folders_that_name_no_classes(self):
        self.write_pictures("loose", classes=("train", "test"))
        self.assert_refused(["--data", "loose"], "has its images loose")
        self.write_pictures("nest", classes=("cat/a", "cat/b", "dog/x/y"))
        self.assert_refused(["--data", "nest"], "classes with folders of their own, such as nest/cat")
        self.write_pictures("single", classes=("cat",))
        self.assert_refused(["--data", "single"], "two or more class folders")
        with zipfile.ZipFile(self.folder / "out.zip", "w") as archive:
            archive.writestr("../escaped/data_batch_1.bin", b"x")
        self.assert_refused(["--data", "out.zip"], "found no")
