#include <iostream>
#include <sstream>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct TaskWithMetrics final : train::Task {
  int64_t batches_per_epoch() const override { return 2; }
  int64_t select_batch(int64_t /*epoch*/, int64_t /*index*/) override { return 1; }
  Tensor loss() override { return sum(net(1.0F)); }
  train::Metrics evaluate() override { return metrics; }

  OneWeight net{1};
  train::Metrics metrics;
};

/// What a run of two epochs prints.
std::string displayed(const train::Metrics& metrics,
                      const train::ProgressDisplayOptions& display_options = {}) {
  TaskWithMetrics task;
  task.metrics = metrics;
  train::Sgd sgd(task.net.parameters(), {.lr = 0.25});
  train::Trainer trainer(task.net, sgd);
  const TemporaryFolder folder;
  const train::RunOptions options{.folder = folder.path(), .epochs = 2};

  std::ostringstream output;
  const auto restore = [](std::streambuf* outer) { std::cout.rdbuf(outer); };
  const std::unique_ptr<std::streambuf, decltype(restore)> capture(std::cout.rdbuf(output.rdbuf()), restore);
  train::ProgressDisplay display(options, display_options);
  train::run(trainer, task, options, &display);
  return output.str();
}

}  // namespace

TEST_CASE("the progress display shows a user's own task, whatever its metrics") {
  const std::string output = displayed({{"psnr", 31.5}, {"test_loss", 0.125}});
  INFO(output);
  CHECK(output.find("epoch 1/2, step 2: psnr 31.5, test_loss 0.125\n") != std::string::npos);
  CHECK(output.find("4 steps (0 skipped) in ") != std::string::npos);
  CHECK(displayed({}).find("epoch 2/2, step 4: no metrics\n") != std::string::npos);
}

TEST_CASE("the progress display gives an accuracy in percent, and ends with the user's lines") {
  const auto print_results = [](const train::Metrics& metrics) {
    train::print_line(concat("got ", metrics.at("test_accuracy")));
  };
  const std::string output =
      displayed({{"test_accuracy", 0.75}, {"test_loss", 0.5}}, {"clips", print_results});
  INFO(output);
  CHECK(output.find("epoch 2/2, step 4: test loss 0.5000, accuracy 75.00%\n") != std::string::npos);
  CHECK((train::ProgressBar().is_on_terminal() || output.find(" clips/s") != std::string::npos));
  CHECK(output.ends_with("got 0.75\n"));
}
