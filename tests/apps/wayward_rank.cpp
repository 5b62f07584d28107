// A program of a user's own, whose last rank goes wrong at the third step in the way that its argument names.

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

int main(int /*argc*/, char** argv) try {
  const std::string way = argv[1];
  nn::Linear layer(1, 1);
  train::Sgd sgd(layer.parameters());
  train::Trainer trainer(layer, sgd);
  for (int step = 0; step < 6; ++step) {
    const bool goes_wrong = step == 2 && ranks().index == ranks().count - 1;
    if (goes_wrong && way == "ends") return 0;
    if (goes_wrong && way == "rate") sgd.set_lr(1);
    const BackwardHook hook(layer, [&](const BackwardEvent&) {
      if (goes_wrong && way == "backward") throw Error("backward broke");
    });
    trainer.step([&] {
      if (goes_wrong && way == "forward") throw Error("forward broke");
      return sum(layer(ones({1, 1})));
    });
  }
} catch (const std::exception& error) {
  std::cerr << concat(error.what(), "\n");
  return 1;
}
