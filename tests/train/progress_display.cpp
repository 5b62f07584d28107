#include "support/scripted_run.h"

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

  train::ProgressDisplay display(options, display_options);
  return standard_output_of([&] { train::run(trainer, task, options, &display); });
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

TEST_CASE("a run shows its progress once, beside any listener, unless it is quiet") {
  struct Forwarding final : train::RunListener {
    void on_start(const train::Progress& progress) override { inner->on_start(progress); }
    void on_finish(const train::RunSummary& summary) override {
      ++finishes;
      inner->on_finish(summary);
    }
    train::RunListener* inner = nullptr;
    int finishes = 0;
  };
  const auto closing_lines = [](train::RunListener* listener, bool quiet) {
    const TemporaryFolder folder;
    ScriptedRun run(folder.path(), {1});
    run.options.quiet = quiet;
    const std::string output = standard_output_of([&] { run.run(listener); });
    CHECK(output.empty() == quiet);
    int count = 0;
    for (size_t at = 0; (at = output.find("saved in", at + 1)) != std::string::npos;) ++count;
    return count;
  };
  train::RunListener silent;
  train::ProgressDisplay display({});
  Forwarding listener;
  CHECK(closing_lines(nullptr, false) == 1);
  CHECK(closing_lines(nullptr, true) == 0);
  CHECK(closing_lines(&display, false) == 1);
  for (train::RunListener* inner : {&silent, static_cast<train::RunListener*>(&display)}) {
    listener.inner = inner;
    CHECK(closing_lines(&listener, false) == 1);
  }
  CHECK(listener.finishes == 2);
}
