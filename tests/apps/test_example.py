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
