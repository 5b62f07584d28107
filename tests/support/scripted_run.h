#pragma once

#include <iostream>
#include <sstream>

#include "support/models.h"

#include "mantissa/core/file.h"

namespace mantissa::test {

/// Two steps to an epoch, each of which takes the learning rate, 1, from a weight that starts at 0. So the
/// weight says which step it is of, and it is also the test metric. The validation losses are given.
struct ScriptedRun final : train::Task {
  ScriptedRun(const std::filesystem::path& folder, std::vector<double> losses)
      : val_losses(std::move(losses)),
        options{.folder = folder, .epochs = std::ssize(val_losses), .quiet = true} {}

  int64_t batches_per_epoch() const override { return 2; }
  int64_t select_batch(int64_t /*epoch*/, int64_t /*index*/) override { return 1; }
  Tensor loss() override { return sum(net(1.0F)); }
  train::Metrics validate() override {
    if (val_losses.empty()) return {};
    return {{metric, val_losses.at((sgd.updates() - 1) / 2)}};
  }
  train::Metrics evaluate() override {
    ++tests;
    return {{"test_weight", net.w.item()}};
  }

  train::RunSummary run(train::RunListener* listener = nullptr) {
    return train::run(trainer, *this, options, listener);
  }
  train::RunSummary resume() {
    options.earlier_run = train::EarlierRun::resume;
    return run();
  }
  std::string file(const std::string& name) const { return read_text_file(options.folder / name, 1 << 20); }

  std::vector<double> val_losses;
  train::RunOptions options;
  std::string metric = "loss";
  int tests = 0;
  OneWeight net{0};
  train::Sgd sgd{net.parameters(), {.lr = 1}};
  train::Trainer trainer{net, sgd};
};

/// Halves the learning rate after each epoch that is no better than the best.
struct HalveOnPlateau {
  TensorMap state() const { return {{"best", best}}; }
  void follow(ScriptedRun& run) {
    run.options.after_evaluation = [this, &run](const train::Progress&, const train::Metrics& metrics) {
      if (metrics.at("val_loss") >= best.item()) run.sgd.set_lr(run.sgd.lr() / 2);
      best = full({}, std::min<double>(best.item(), metrics.at("val_loss")));
    };
    run.options.state.emplace("plateau", *this);
  }

  Tensor best = full({}, INFINITY);
};

inline std::string standard_output_of(const std::function<void()>& action) {
  std::ostringstream output;
  const auto restore = [](std::streambuf* outer) { std::cout.rdbuf(outer); };
  const std::unique_ptr<std::streambuf, decltype(restore)> capture(std::cout.rdbuf(output.rdbuf()), restore);
  action();
  return output.str();
}

}  // namespace mantissa::test
