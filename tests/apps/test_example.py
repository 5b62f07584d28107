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

    def test_the_own_optimizer_fits_its_function(self):
        self.assertLess(float(self.run_program("bin/own_optimizer").stdout.split()[-1]), 0.005)
