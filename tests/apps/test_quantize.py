import json
import struct

from programs import ProgramTest, join_safetensors, split_safetensors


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
        self.output = self.train("quantize", "in", "--out", "out", "--all", *flags.split())
        *values, count = struct.unpack("<5fB", self.read("out")[-21:])
        self.assertEqual(count, 7)
        return values

    def test_the_default_is_unscaled_nearest_even_and_saturating(self):
        self.assertEqual(self.rounded("--format e2m1"), [1.5, 1, 6, 0, -2])
        self.assertRegex(self.output, r"'w' +\[2, 2\] +0.94 +94 +1 +1 +0")
        self.assertRegex(self.output, r"'n' +\[\] +u8")

    def test_flags_change_the_quantiser(self):
        self.assertEqual(self.rounded("--format e2m1 --rounding up"), [1.5, 1.5, 6, 0.5, -2])
        self.assertEqual(
            self.rounded("--format e2m1 --block 2 --scale-format power-of-two"), [1.5, 0, 96, 0, -2]
        )
        self.assertEqual(self.rounded("--format e3m1:bias=2 --no-saturate")[2], float("inf"))

    def quantized(self, tensors, flags, metadata=None):
        """Takes and gives fp32 tensors, as (shape, values) by name."""
        header, data = {"__metadata__": metadata or {}}, b""
        for name, (shape, values) in tensors.items():
            header[name] = {
                "dtype": "F32",
                "shape": shape,
                "data_offsets": [len(data), len(data) + 4 * len(values)],
            }
            data += struct.pack(f"<{len(values)}f", *values)
        text = json.dumps(header).encode()
        (self.folder / "in").write_bytes(struct.pack("<Q", len(text)) + text + data)
        self.output = self.train("quantize", "in", "--out", "out", *flags.split())
        file = self.read("out")
        start = 8 + struct.unpack("<Q", file[:8])[0]
        header = json.loads(file[8:start])
        return {
            name: (
                shape,
                list(struct.unpack_from(f"<{len(values)}f", file, start + header[name]["data_offsets"][0])),
            )
            for name, (shape, values) in tensors.items()
        }

    def test_only_the_weights_of_products_are_rounded_and_the_rest_are_listed(self):
        left = {
            "fc.bias": ([2], [1.25, 100]),
            "norm.weight": ([2], [1.25, 100]),
            "norm.running_var": ([2], [1.25, 100]),
            "model.embed_tokens.weight": ([2, 2], [1.25, 100, 3, 7]),
            "lm_head.weight": ([2, 2], [1.25, 100, 3, 7]),
            "final_logits_bias": ([1, 2], [1.25, 100]),
        }
        result = self.quantized(left | {"fc.weight": ([2, 1], [1.25, 100])}, "--format e2m1")
        self.assertEqual(result, left | {"fc.weight": ([2, 1], [1, 6])})
        for name in left:
            self.assertIn(name, self.output.split("left as it was")[1])
        self.assertRegex(self.output, "'lm_head.weight'.*tied to 'model.embed_tokens.weight'")

    def test_a_file_of_ours_names_its_tables(self):
        tensors = {"lookup.weight": ([1, 2], [1.25, 100]), "to_tokens.weight": ([1, 2], [100, 1.25])}
        result = self.quantized(tensors, "--format e2m1", {"embeddings": "lookup.weight\n"})
        self.assertEqual(result, tensors | {"to_tokens.weight": ([1, 2], [6, 1])})

    def test_blocks_follow_the_inputs(self):
        # If the blocks ran the wrong way, the small values would share a scale with large ones and vanish.
        tensors = {
            "conv.weight": ([1, 2, 1, 2], [96, 0.75, 48, 0.375]),
            "c_fc.weight": ([2, 3], [96, 0.75, 96, 48, 0.375, 48]),
            "c_fc.bias": ([3], [0, 0, 0]),
        }
        self.assertEqual(self.quantized(tensors, "--format e2m1 --block 2"), tensors)

    def test_tied_weights_stay_tied_under_stochastic_rounding(self):
        weight = ([1, 64], [1.25] * 64)
        result = self.quantized(
            {"a.weight": weight, "b.weight": weight}, "--format e2m1 --rounding stochastic"
        )
        self.assertEqual(result["a.weight"], result["b.weight"])
        self.assertEqual(set(result["a.weight"][1]), {1, 1.5})

    def test_what_is_left_keeps_its_dtype_and_its_bytes(self):
        widths = {"I8": 1, "I16": 2, "U16": 2, "U32": 4, "U64": 8, "F64": 8}
        tensors = {dtype: (dtype, [2], bytes(range(100, 100 + 2 * width))) for dtype, width in widths.items()}
        self.write("in", join_safetensors({}, tensors))
        self.train("quantize", "in", "--out", "out", "--format", "e4m3")
        self.assertEqual(split_safetensors(self.read("out"))[1], tensors)

    def test_mistakes(self):
        for flags, message in {
            "--out out": "--format",
            "--out out --format fp8": "write eXmY",
            "--out out --format e4m3 --rounding odd": "nearest-even",
            "--out out --format e4m3 --block 4y4": "as in 16x16",
            "--out out --format e4m3 --scale-format ocp": "needs a scale",
            "--out ./in --format e4m3": "it is an input",
        }.items():
            with self.subTest(flags):
                self.assert_refused(["quantize", "in", *flags.split()], message)
        self.assertFalse((self.folder / "out").exists())

    def test_formats_prints_ranges_and_values(self):
        self.assertRegex(self.train("formats"), r"e4m3 +8 +7 +448 +2\^-6 +2\^-9 +NaN\n")
        values = [line.split()[1] for line in self.train("formats", "e2m1").splitlines()[4:]]
        self.assertEqual(values, ["0", "0.5", "1", "1.5", "2", "3", "4", "6"])
