// Times each kernel by itself, or the step of a wide transformer. One program does both, as each program in
// the archive carries its own copy of the kernels.

#include <iostream>

#include "gpu/kernel_rates/timing.h"

using namespace mantissa;

int main(int argc, char** argv) {
  rates::Setup setup{.device = Device::cuda, .is_small = false};
  std::string precision;
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    const std::string value = i + 1 < argc ? argv[i + 1] : "";
    if (flag == "--small") {
      setup.is_small = true;
    } else if (flag == "--device" && (value == "cpu" || value == "cuda")) {
      setup.device = value == "cpu" ? Device::cpu : Device::cuda;
      ++i;
    } else if (flag == "--transformer" && !value.empty()) {
      precision = value;
      ++i;
    } else {
      std::cerr << "usage: kernel_rates [--device cpu|cuda] [--small] [--transformer PRECISION]\n";
      return 2;
    }
  }
  try {
    require_available(setup.device);
    if (precision.empty()) {
      rates::time_kernels(setup);
    } else {
      rates::time_transformer(setup, precision);
    }
  } catch (const std::exception& error) {
    std::cerr << "kernel_rates: " << error.what() << '\n';
    return 1;
  }
}
