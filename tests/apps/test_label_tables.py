"""Images with a CSV file of their labels, and IDX files under other names than MNIST's."""

import json
import random
import shutil
import struct

from pictures import picture_files, write_files
from programs import ProgramTest

IMAGES = picture_files(classes=("cat", "dog", "émeu"))
ROWS = [(f"{number:02}", name.split("/")[0]) for number, name in enumerate(IMAGES)]
FLAT = {f"{number:02}.png": contents for number, contents in enumerate(IMAGES.values())}


def table(header, row, rows=ROWS):
    return header + "".join(row.format(*cells, number=number) for number, cells in enumerate(rows))


class Tables(ProgramTest):
    def weights(self, data, *flags):
        self.output = self.train("--data", data, "--out", "run", "--overwrite", "--epochs", 1, *flags)
        return self.read("run/model.safetensors")

    def test_a_table_as_people_save_it_trains_as_class_folders_do(self):
        write_files(self.folder / "folders", IMAGES)
        expected = self.weights("folders")
        write_files(self.folder / "set/TrainImages", FLAT)
        write_files(self.folder / "set/TestImages", {"00.png": FLAT["35.png"]})
        self.write("set/sample_submission.csv", "id,label\n00,cat\n")
        self.write("set/test.csv", "id\n00\n")
        for text in (
            table("id,label\n", "{},{}\n"),
            table("id,label\r", "{},{}\r"),
            table("", "{}.png,{}\n", ROWS[::-1]),
            table("\ufeffMy pets\r\n\r\nName;File\r\n", '"{1}"; {0}.png;\r\n'),
            table(",path,width,Class\n", "{number},C:\\pets\\TrainImages\\{}.png,16,{}\n"),
            table("id\tkind\n", "{}\t{}\n").replace("é", "e\u0301"),
        ):
            self.write("set/train.csv", text)
            self.assertEqual(self.weights("set"), expected, text)
        self.assertIn("did not use 1 of the images", self.output)
        archive = shutil.make_archive(self.folder / "packed", "zip", self.folder, "set")
        for data in (archive, "set/train.csv", archive + "/set/train.csv"):
            self.assertEqual(self.weights(data), expected, data)
        (self.folder / "set/train.csv").unlink()
        self.assert_refused(["--data", "set"], "TrainImages has its images loose")

    def test_folders_that_are_only_parts_and_a_table_for_testing(self):
        write_files(
            self.folder / "set", {f"part{int(name[:2]) % 2}/{name}": data for name, data in FLAT.items()}
        )
        numbered = [(name, {"cat": 10, "dog": 2, "émeu": 1}[label]) for name, label in ROWS]
        self.write("set/train.csv", table("id,label\n", "{},{}\n", numbered[:30]))
        self.write("set/val.csv", table("id,label\n", "{},{}\n", numbered[30:]))
        self.weights("set")
        self.assertIn("30 training and 6 test images of 3 classes (1, 2, 10)", self.output)

    def test_images_of_one_name_are_never_taken_for_each_other(self):
        for part in ("train", "test"):
            write_files(self.folder / "set" / part, FLAT)
        self.write("set/train.csv", table("id,label\n", "{},{}\n", ROWS[:30]))
        self.write("set/val.csv", table("id,label\n", "{},{}\n", ROWS[30:]))
        self.assert_refused(["--data", "set"], "may mean set/test/30.png or set/train/30.png")
        (self.folder / "set/val.csv").unlink()
        (self.folder / "set/train/00.png").unlink()
        for row in ("{},{}\n", "train/{}.png,{}\n"):
            self.write("set/train.csv", table("id,label\n", row))
            self.assert_refused(["--data", "set"], "but there is no such image")

    def test_a_tables_own_split_and_numbers_are_followed(self):
        write_files(self.folder / "set", {name.removeprefix("0"): data for name, data in FLAT.items()})
        rows = [(35 - n, ("1.0", "1", "2")[n % 3], ("Training", "test")[n < 4]) for n in range(36)]
        self.write("set/labels.csv", table("id,image_id,label,split\n", "{number},{},{},{}\n", rows))
        self.weights("set")
        self.assertIn("32 training and 4 test images of 2 classes (1, 2)", self.output)
        self.write("set/labels.csv", table("id,key,label,split\n", "{number},{},{},{}\n", rows))
        self.assert_refused(["--data", "set"], "may name the images in 'id' or in 'key'")

    def test_what_is_wrong_or_ambiguous_is_named(self):
        write_files(self.folder / "set", FLAT)
        plain = table("id,label\n", "{},{}\n")
        for text, message in {
            table("id,a,b\n", "{},{},x\n"): "name one with --label-column, out of: id, a, b",
            plain.replace("30,", '30,"'): "as if a quote were not closed",
            plain + "00,dog\n": "gives '00' a second label in line 38",
            plain.replace("01,cat", "01,Cat"): "has both 'Cat' and 'cat'",
            plain.replace("01,cat", "01,cat,tabby"): "line 3 of set/labels.csv has more cells",
            table("id,label\n", "x{},{}\n"): "has no column that names the images",
            plain.replace("02,cat", "02,NaN")
            + "99,cat\n": "line 4 of set/labels.csv has no label; line 38 of",
        }.items():
            self.write("set/labels.csv", text)
            self.assert_refused(["--data", "set"], message)
        self.weights("set", "--skip-bad-images")
        self.assertIn("left out 2 bad images", self.output)
        self.write("set/labels.csv", table("id,a,b\n", "{},{},x\n"))
        self.weights("set", "--label-column", "A")

    def test_emnist_is_upright_and_counts_from_0(self):
        noise = random.Random(0)
        images = [noise.randbytes(256) for _ in range(4)]
        transposed = [bytes(image[16 * x + y] for y in range(16) for x in range(16)) for image in images]

        def files(stems, pixels, labels):
            parts = {
                "images-idx3": struct.pack(">4I", 0x803, 4, 16, 16) + b"".join(pixels),
                "labels-idx1": struct.pack(">2I", 0x801, 4) + labels,
            }
            return {f"{stem}-{kind}-ubyte": data for stem in stems for kind, data in parts.items()}

        write_files(self.folder / "plain", files(["train", "t10k"], images, b"\0\1\2\1"))
        write_files(
            self.folder / "gzip",
            files(["emnist-letters-train", "emnist-letters-test"], transposed, b"\1\2\3\2"),
        )
        self.write("gzip/emnist-letters-mapping.txt", "1 65 97\n2 66 98\n3 67 99\n")
        expected = self.weights("plain")
        self.assertEqual(self.weights("gzip"), expected)
        self.assertEqual(json.loads(self.read("run/config.json"))["classes"], ["A", "B", "C"])
        write_files(
            self.folder / "gzip", files(["emnist-digits-train", "emnist-digits-test"], images, b"\0\1\1\1")
        )
        self.assert_refused(["--data", "gzip"], "several data sets: emnist-digits-, emnist-letters-")
        self.assertEqual(self.weights("gzip/emnist-letters-train-images-idx3-ubyte"), expected)
