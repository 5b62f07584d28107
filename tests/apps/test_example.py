import os
import re

from programs import ProgramTest


class Example(ProgramTest):
    def test_the_custom_model_learns_fashion_mnist(self):
        output = self.run_program("bin/custom_model", os.environ["FASHION_MNIST"]).stdout
        self.assertGreater(int(re.search(r"epoch 2: (\d+) of 10000 correct", output)[1]), 8300)
