#include "support/scripted_run.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a run tests and saves the best epoch's weights, and says which they are") {
  const TemporaryFolder folder;
  ScriptedRun run(folder.path(), {3, 1, NAN, 1, 2});
  run.options.quiet = false;
  train::RunSummary summary;
  const std::string output = standard_output_of([&] { summary = run.run(); });
  CHECK(summary.metrics == train::Metrics{{"test_weight", -4}, {"val_loss", 1}});
  CHECK(summary.progress.best_epoch == 2);
  CHECK(summary.progress.steps == 10);
  CHECK_FALSE(summary.stopped_early);
  CHECK(run.tests == 1);
  CHECK(nn::read_weights(folder.path() / train::model_file).at("w").item() == -4);
  CHECK(nn::read_weights(folder.path() / train::checkpoint_file).at("w").item() == -10);
  CHECK(output.find("the best weights, of epoch 2, step 4: test_weight -4\n") != std::string::npos);
  CHECK(run.file("summary.json").find(R"("best_epoch": 2)") != std::string::npos);
  CHECK(run.file("report.html").find("With the weights of epoch 2, which had the best val loss") !=
        std::string::npos);
}

TEST_CASE("the last weights may be kept instead, and a metric may be one that should rise") {
  const TemporaryFolder folder;
  ScriptedRun last(folder.path() / "last", {1, 3, 2});
  last.options.keep_best = false;
  CHECK(last.run().metrics == train::Metrics{{"test_weight", -6}, {"val_loss", 2}});
  ScriptedRun accuracy(folder.path() / "accuracy", {1, 3, 2});
  accuracy.metric = "val_accuracy";
  CHECK(accuracy.run().progress.best_epoch == 2);
  ScriptedRun psnr(folder.path() / "psnr", {1, 3, 2});
  psnr.metric = psnr.options.monitor = "val_psnr";
  check_error<InputError>([&] { psnr.run(); }, "whether 'val_psnr' should rise or fall");
  psnr.options.mode = train::Mode::max;
  CHECK(psnr.run().progress.best_epoch == 2);
}

TEST_CASE("early stopping counts the epochs that gain no more than min_delta, and still keeps the best") {
  const TemporaryFolder folder;
  ScriptedRun run(folder.path(), {5, 6, 4, 3.75, 3.5, 1, 1});
  run.options.patience = 2;
  run.options.min_delta = 0.5;
  const train::RunSummary summary = run.run();
  CHECK(summary.stopped_early);
  CHECK(summary.progress.epoch == 5);
  CHECK(summary.progress.best_epoch == 5);
  CHECK(run.file("statistics.jsonl").find(R"({"step":10,)") != std::string::npos);
}

TEST_CASE(
    "the best weights, the patience and a user's state are the same whichever step a run resumes from") {
  struct Attempt {
    explicit Attempt(const std::filesystem::path& folder)
        : run(folder, {2, 1 + 1e-12, 1, 3, 1 + 1e-12, 4, 0, 0}) {
      run.options.patience = 3;
      run.options.state = {{"average", average}};
      run.options.after_step = [this](const train::Progress&, const train::StepResult&) {
        average = average * 0.9 + run.net.w.detach() * 0.1;
      };
      plateau.follow(run);
    }

    ScriptedRun run;
    Tensor average = one_by_one(0);
    HalveOnPlateau plateau;
  };
  const TemporaryFolder folder;
  Attempt whole(folder.path() / "whole");
  const train::RunSummary expected = whole.run.run();
  REQUIRE(expected.progress.steps == 12);
  REQUIRE(expected.progress.best_epoch == 3);
  CHECK(whole.run.sgd.lr() == 1.0 / 16);
  float average_of_best_epoch = 0;
  for (int step = 1; step <= 6; ++step)
    average_of_best_epoch += 0.1F * (-static_cast<float>(step) - average_of_best_epoch);
  CHECK(whole.average.item() == doctest::Approx(average_of_best_epoch));

  for (int64_t stop = 1; stop <= 12; ++stop) {
    CAPTURE(stop);
    Attempt first(folder.path() / concat(stop)), second(folder.path() / concat(stop));
    first.run.options.max_steps = stop;
    first.run.run();
    const train::RunSummary summary = second.run.resume();
    CHECK(summary.metrics == expected.metrics);
    CHECK(summary.stopped_early);
    CHECK(second.run.sgd.lr() == whole.run.sgd.lr());
    CHECK(identical(second.average, whole.average));
    for (const char* name : {"model.safetensors", "metrics.jsonl", "statistics.jsonl"})
      CHECK(second.run.file(name) == whole.run.file(name));
  }
}

TEST_CASE("a run that stopped early goes on with more patience, but not with another rule or other state") {
  const TemporaryFolder folder;
  const auto attempt = [&](const std::function<void(train::RunOptions&)>& change) {
    ScriptedRun run(folder.path(), {1, 2, 0, 3});
    run.options.patience = 1;
    change(run.options);
    return std::filesystem::is_empty(folder.path()) ? run.run() : run.resume();
  };
  CHECK(attempt([](train::RunOptions&) {}).progress.epoch == 2);
  check_error<InputError>([&] { attempt([](auto& options) { options.keep_best = false; }); },
                          "keep_best was 'yes' and is now 'no'");
  const Tensor count = zeros({});
  check_error<InputError>([&] { attempt([&](auto& options) {
                                  options.state = {{"count", count}};
                                }); },
                          "extra.state.count.value is missing");
  CHECK(attempt([](auto& options) { options.patience = 2; }).progress.best_epoch == 3);
}

TEST_CASE("only a validation metric chooses the weights, and a wrong name loses no training") {
  const TemporaryFolder folder;
  ScriptedRun run(folder.path() / "run", {2, 1});
  run.options.monitor = "test_loss";
  check_error<InputError>([&] { run.run(); }, "only a validation metric may choose the weights");
  run.options.monitor = "val_error";
  check_error<InputError>([&] { run.run(); }, "no 'val_error'; set RunOptions::monitor to one of: val_loss");
  ScriptedRun mended(folder.path() / "run", {2, 1});
  mended.options.after_step = [](const train::Progress& progress, const auto&) { CHECK(progress.steps > 2); };
  CHECK(mended.resume().progress.best_epoch == 2);

  ScriptedRun untested(folder.path() / "none", {});
  untested.options.epochs = 3;
  untested.options.patience = 1;
  check_error<InputError>([&] { untested.run(); }, "need a validation set");
}
