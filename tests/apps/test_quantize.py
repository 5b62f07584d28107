import json
import struct

from programs import ProgramTest


class Quantize(ProgramTest):
    trainer = "bin/mantissa"

    def setUp(self):
        super().setUp()
        header = {
            "w": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
            "n": {"dtype": "U8", "shape": [], "data_offsets": [16, 17]},
            "b": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [17, 18]},
        }
        text = json.dumps(header).encode()
        values = struct.pack("<4f", 1.2, 100, 0.1, -2.5) + bytes([7, 0x3C])
        (self.folder / "in").write_bytes(struct.pack("<Q", len(text)) + text + values)

    def rounded(self, flags):
        self.output = self.train("quantize", "in", "--out", "out", *flags.split())
        *values, count = struct.unpack("<5fB", self.read("out")[-21:])
        self.assertEqual(count, 7)
        return values

    def test_the_default_is_unscaled_nearest_even_and_saturating(self):
        self.assertEqual(self.rounded("--format e2m1"), [1.5, 1, 6, 0, -2])
        self.assertRegex(self.output, r"'w' +\[2, 2\] +0.94 +94 +1 +1 +0")
        self.assertRegex(self.output, r"'n' +\[\] +copied")

    def test_flags_change_the_quantiser(self):
        self.assertEqual(self.rounded("--format e2m1 --rounding up"), [1.5, 1.5, 6, 0.5, -2])
        self.assertEqual(
            self.rounded("--format e2m1 --block 2 --scale-format power-of-two"), [1.5, 0, 96, 0, -2]
        )
        self.assertEqual(self.rounded("--format e3m1:bias=2 --no-saturate")[2], float("inf"))

    def test_mistakes(self):
        for flags, message in {
            "--out out": "--format",
            "--out out --format fp8": "write eXmY",
            "--out out --format e4m3 --rounding odd": "nearest-even",
            "--out out --format e4m3 --block 4y4": "as in 16x16",
            "--out out --format e4m3 --scale-format ocp": "needs a scale",
            "--out ./in --format e4m3": "names the input file",
        }.items():
            with self.subTest(flags):
                self.assert_refused(["quantize", "in", *flags.split()], message)
        self.assertFalse((self.folder / "out").exists())

    def test_formats_prints_ranges_and_values(self):
        self.assertRegex(self.train("formats"), r"e4m3 +8 +7 +448 +2\^-6 +2\^-9 +NaN\n")
        values = [line.split()[1] for line in self.train("formats", "e2m1").splitlines()[4:]]
        self.assertEqual(values, ["0", "0.5", "1", "1.5", "2", "3", "4", "6"])
