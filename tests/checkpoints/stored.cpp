#include "support/models.h"

// A checkpoint of each version of the format lies beside this file, as a run of this model left it. They must
// load for ever, so never change them or the model.

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct Net : nn::Module<Net> {
  nn::Linear& fc1 = add<nn::Linear>("fc1", 2, 4);
  nn::BatchNorm& norm = add<nn::BatchNorm>("norm", 4);
  nn::Linear& fc2 = add<nn::Linear>("fc2", 4, 1);
  Tensor forward(const Tensor& x) { return fc2(dropout(norm(fc1(x)), is_training() ? 0.1 : 0)); }
};

struct StoredRun final : train::Task {
  int64_t batches_per_epoch() const override { return 4; }
  int64_t select_batch(int64_t /*epoch*/, int64_t /*index*/) override { return 4; }
  Tensor loss() override {
    return mse_loss(net(tensor({0, 0, 0, 1, 1, 0, 1, 1}, {4, 2})), tensor({0, 1, 1, 2}, {4, 1}));
  }
  train::Metrics evaluate() override { return {{"test_loss", loss().item()}}; }

  train::RunSummary run_until(int64_t steps, train::EarlierRun earlier) {
    return train::run(trainer, *this,
                      {.folder = folder.path(),
                       .epochs = 10,
                       .max_steps = steps,
                       .earlier_run = earlier,
                       .settings = {{"classes", "none"}},
                       .files = {{"vocabulary.txt", "a\nb\n"}}});
  }

  static amp::Policy short_history() {
    amp::Recipe recipe = *amp::Policy::named("fp8-delayed").recipe();
    for (auto& quantizer : recipe.products.sites) {
      if (quantizer) quantizer->history = 4;
    }
    return amp::Policy::fp16().with_recipe(recipe);
  }

  TemporaryFolder folder;
  Net net;
  train::AdamW adamw{net.parameters(), {.lr = 0.05, .schedule = train::Schedule::linear(40, 2)}};
  train::Trainer trainer{
      net, adamw, short_history(), {.loss_scaling = amp::LossScaling{.initial_scale = 256}}};
};

std::filesystem::path stored_path(int version) {
  return concat(STORED_CHECKPOINTS, "/version", version, ".safetensors");
}

}  // namespace

TEST_CASE("a stored checkpoint of every version loads whole, and its run goes on") {
  for (int version = 1; version <= train::checkpoint_version; ++version) {
    CAPTURE(version);
    StoredRun run;
    std::filesystem::copy(stored_path(version), run.folder.path() / train::checkpoint_file);
    CHECK(train::inspect_checkpoint(stored_path(version)).files.at("vocabulary.txt") == "a\nb\n");
    const train::RunSummary saved = run.run_until(10, train::EarlierRun::resume);
    CHECK(saved.progress.samples == 40);
    CHECK(run.adamw.updates() == 10);
    CHECK(differing(run.trainer.state(), nn::load_safetensors(stored_path(version)).tensors) == "");

    const train::RunSummary ended = run.run_until(40, train::EarlierRun::resume);
    CHECK(ended.progress.steps == 40);
    CHECK(ended.metrics.at("test_loss") < saved.metrics.at("test_loss"));
  }
}

TEST_CASE("store a checkpoint of a new version" * doctest::skip()) {
  StoredRun run;
  run.run_until(10, train::EarlierRun::refuse);
  CHECK(std::filesystem::copy_file(run.folder.path() / train::checkpoint_file,
                                   stored_path(train::checkpoint_version)));
}
