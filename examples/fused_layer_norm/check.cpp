// Tests the op against the built-in one and against finite differences, in every dtype and on every device.

#include <iostream>

#include "op.h"

using namespace mantissa;

int main() try {
  const auto fused = [](const std::vector<Tensor>& t) { return example::fused_layer_norm(t[0], t[1], t[2]); };
  const auto built_in = [](const std::vector<Tensor>& t) { return layer_norm(t[0], {7}, t[1], t[2]); };
  const std::vector inputs{randn({2, 3, 7}), randn({7}), randn({7})};
  std::cout << "passed: " << join(check_op(fused, inputs, {.reference = built_in})) << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
