import os
import re

from programs import ProgramTest

PRECISIONS = ("fp32", "bf16", "fp16", "fp8")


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

    def last_figures(self, program, precision, *more):
        """The two figures of its last line."""
        line = self.run_program(program, precision, *more).stdout.splitlines()[-1]
        return map(float, re.findall(r"\d[\d.e-]*", line)[1:])

    def test_the_unet_finds_its_discs(self):
        for precision in PRECISIONS:
            loss, accuracy = self.last_figures("bin/unet", precision, 10)
            self.assertLess(loss, 0.25, precision)
            self.assertGreater(accuracy, 0.97, precision)

    def test_the_lstm_beats_repeating_the_last_value(self):
        for precision in PRECISIONS:
            loss, repeating = self.last_figures("bin/lstm", precision, 30)
            self.assertLess(loss, repeating, precision)

    def test_the_dcgan_nears_the_mean_image(self):
        for precision in PRECISIONS:
            _, distance = self.last_figures("bin/dcgan", precision, 120, os.environ["FASHION_MNIST"])
            self.assertLess(distance, 0.4, precision)  # It starts at 0.6.

    def test_the_own_optimizer_fits_its_function(self):
        self.assertLess(float(self.run_program("bin/own_optimizer").stdout.split()[-1]), 0.005)
