import os
import re

from programs import ProgramTest


class Example(ProgramTest):
    def test_the_custom_model_learns_fashion_mnist(self):
        output = self.run_program("bin/custom_model", os.environ["FASHION_MNIST"]).stdout
        self.assertGreater(int(re.search(r"epoch 2: (\d+) of 10000 correct", output)[1]), 8300)

    def test_the_fused_layer_norm_passes_its_check(self):
        self.assertEqual(
            self.run_program("bin/check_fused_layer_norm").stdout, "passed: cpu f32, cpu bf16, cpu f16\n"
        )

    def test_the_wgan_learns_its_ring(self):
        distance, centre = map(float, re.findall(r"\d[\d.e-]*", self.run_program("bin/wgan").stdout))
        self.assertLess(distance, 0.25)
        self.assertLess(centre, 0.5)

    def last_figures(self, program, steps, *more):
        """The two figures of its last line, in each precision."""
        for precision in ("fp32", "bf16", "fp16", "fp8"):
            with self.subTest(precision):
                line = self.run_program(program, precision, steps, *more).stdout.splitlines()[-1]
                yield map(float, re.findall(r"\d[\d.e-]*", line)[1:])

    def test_the_unet_finds_its_discs(self):
        for loss, accuracy in self.last_figures("bin/unet", 20):
            self.assertLess(loss, 0.3)
            self.assertGreater(accuracy, 0.93)

    def test_the_lstm_beats_repeating_the_last_value(self):
        for loss, repeating in self.last_figures("bin/lstm", 30):
            self.assertLess(loss, repeating)

    def test_the_dcgan_nears_the_mean_image(self):
        for loss, distance in self.last_figures("bin/dcgan", 40, os.environ["FASHION_MNIST"]):
            self.assertLess(loss, 3)
            self.assertLess(distance, 0.3)

    def test_the_own_optimizer_fits_its_function(self):
        self.assertLess(float(self.run_program("bin/own_optimizer").stdout.split()[-1]), 0.005)
