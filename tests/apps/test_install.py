import os
import re
import shutil
import unittest

from programs import BUILD, ProgramTest


class Installed(ProgramTest):
    def test_the_examples_build_against_a_moved_installation_and_train(self):
        self.run_tool("cmake", "--install", BUILD, "--prefix", "first")
        prefix = (self.folder / "first").rename(self.folder / "with space")
        for program in ("train_cifar", "train_mnist", "train_bart", "train_gpt", "mantissa"):
            self.assertRegex(
                self.run_program(prefix / "bin" / program, "--version").stdout, r"^\d+\.\d+\.\d+\n$"
            )
        self.assertIn("test accuracy", self.run_program(prefix / "bin/train_cifar").stdout)

        examples = prefix / "share/doc/mantissa/examples"
        self.run_tool("cmake", "-G", "Ninja", "-S", examples, "-B", "own", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.run_tool("cmake", "--build", "own", "--parallel", 1)
        self.assertNotIn(f"{BUILD}/".encode(), self.read("own/build.ninja"))
        output = self.run_program(self.folder / "own/custom_model", os.environ["FASHION_MNIST"]).stdout
        self.assertGreater(int(re.search(r"epoch 2: (\d+) of", output)[1]), 8300)
        self.assertIn("passed", self.run_program(self.folder / "own/check_fused_layer_norm").stdout)

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs Debian's packaging tools")
    def test_the_debian_package_names_what_it_loads_and_what_linking_takes(self):
        self.run_tool("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "packages")
        (package,) = (self.folder / "packages").glob("mantissa_*.deb")
        self.assertRegex(self.run_tool("dpkg-deb", "--field", package, "Depends"), r"libdnnl-dev.*libdnnl\d")
        contents = self.run_tool("dpkg-deb", "--contents", package)
        for path in (
            "usr/bin/train_cifar",
            "usr/include/mantissa/mantissa.h",
            "cmake/mantissa/mantissa-config.cmake",
        ):
            self.assertIn(path, contents)
