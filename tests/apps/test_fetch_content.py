"""One build covers FetchContent, Clang where it is installed, and every optional part left out."""

import shutil
from pathlib import Path

from programs import ProgramTest

SOURCE = Path(__file__).resolve().parents[2]
OPTIONS = ["ARCHIVES", "CUDA", "DOWNLOADS", "MPI", "ONNX", "TOKENIZERS"]
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(mine LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(mantissa GIT_REPOSITORY ${URL} GIT_TAG main)
FetchContent_MakeAvailable(mantissa)
add_executable(own_data ${mantissa_SOURCE_DIR}/examples/own_data.cpp)
add_executable(ask ask.cpp)
target_link_libraries(own_data PRIVATE mantissa::mantissa)
target_link_libraries(ask PRIVATE mantissa::mantissa)
"""
ASK = """
#include <iostream>
#include <mantissa/mantissa.h>
using namespace mantissa;

void ask(const std::function<void()>& part) try {
  part();
} catch (const InputError& error) {
  std::cout << error.what() << '\\n';
}

int main() {
  nn::Linear layer(1, 1);
  ask([] { data::load_images("images.zip"); });
  ask([] { require_available(Device::cuda); });
  ask([] { data::download_mnist("mnist", "http://127.0.0.1:1/", {}); });
  ask([] { train::join_ranks(); });
  ask([&] { nn::export_onnx(layer, ones({2, 1}), "model.onnx"); });
  ask([] { data::load_tokenizer("bart"); });
}
"""


class Fetched(ProgramTest):
    def test_it_builds_trains_and_names_the_options_that_are_off(self):
        unwanted = shutil.ignore_patterns(".*", "build*", "runs", "tests")
        shutil.copytree(SOURCE, self.folder / "upstream", ignore=unwanted)
        git = ["git", "-C", "upstream", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in ("init --initial-branch main", "add .", "commit --no-gpg-sign --message sources"):
            self.run_tool(*git, *command.split())
        (self.folder / "CMakeLists.txt").write_text(PROJECT)
        (self.folder / "ask.cpp").write_text(ASK)
        (self.folder / "images.zip").write_bytes(b"PK\5\6" + bytes(18))

        settings = [f"-DMANTISSA_{option}=OFF" for option in OPTIONS]
        settings += [f"-DURL={(self.folder / 'upstream').as_uri()}", "-DMANTISSA_WERROR=ON"]
        # Without optimisation it compiles in half the time.
        settings += ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG="]
        settings += ["-DCMAKE_CXX_COMPILER=clang++"] * bool(shutil.which("clang++"))
        self.run_tool("cmake", "-G", "Ninja", "-B", "mine", *settings)
        self.run_tool("cmake", "--build", "mine", "--parallel", 1)
        self.assertLess(float(self.run_program(self.folder / "mine/own_data").stdout.split()[-1]), 0.01)

        self.environment["OMPI_COMM_WORLD_SIZE"] = "2"
        messages = self.run_program(self.folder / "mine/ask").stdout.splitlines()
        self.assertEqual(len(messages), len(OPTIONS), messages)
        for option, message in zip(OPTIONS, messages):
            self.assertIn(f"MANTISSA_{option} off", message)
