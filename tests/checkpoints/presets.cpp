#include "preset_run.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// What the run prints as it goes on from the stored checkpoint.
std::string notes_on_resuming(const std::string& precision, bool with_attention) {
  const std::string path = concat(STORED_CHECKPOINTS, "/version1_presets/", precision,
                                  with_attention ? "-attention" : "", ".safetensors");
  PresetRun run(precision, with_attention);
  train::load_checkpoint(path, run.trainer);
  TensorMap stored = nn::load_safetensors(path).tensors;
  std::erase_if(stored, [](const auto& entry) { return entry.first.starts_with("random."); });
  CHECK(differing(stored, run.trainer.state()) == "");
  std::string notes = standard_error_of([&] { CHECK_FALSE(run.step().skipped()); });
  CHECK(standard_error_of([&] { run.step(); }) == "");
  CHECK(run.adamw.updates() == 4);
  return notes;
}

}  // namespace

TEST_CASE("version 1 resumes under every preset, and says so only where a correction changes the run") {
  const std::map<std::string, std::string> corrections{{"mxfp4", "stochastically"},
                                                       {"nvfp4", "random signs"}};
  for (const char* precision :
       {"fp32", "tf32", "bf16", "fp16", "fp8", "fp8-delayed", "fp8-rowwise", "fp8-block", "mxfp8", "mxfp6",
        "mxfp4", "nvfp4", "fp8-direct", "fp8-hybrid"}) {
    const std::string notes = notes_on_resuming(precision, /*with_attention=*/false);
    INFO(std::string(precision), ": ", notes);
    CHECK((corrections.contains(precision) ? notes.find(corrections.at(precision)) != std::string::npos
                                           : notes.empty()));
  }
}

TEST_CASE("version 1 names the corrections to attention, sigmoid and frozen layers") {
  const std::string notes = notes_on_resuming("fp8-delayed", /*with_attention=*/true);
  for (const char* correction : {"attention's own products", "sigmoid", "frozen layers"})
    CHECK(notes.find(correction) != std::string::npos);
  CHECK(notes_on_resuming("fp8-hybrid", /*with_attention=*/true) == "");
}

TEST_CASE("version 1 names the correction to a derived weight's scale") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  Lambda net;
  const Parameter weight(ones({1, 1}));
  train::Sgd sgd({weight});
  train::Trainer trainer(net, sgd, amp::Policy::named("fp8-delayed"));
  const auto step = [&] {
    trainer.step([&] { return net([&] { return linear(ones({1, 1}), weight * 2); }); });
  };
  step();
  train::save_checkpoint(path, trainer);
  nn::Safetensors file = nn::load_safetensors(path);
  file.metadata[nn::checkpoint_key] = "1";
  nn::save_safetensors(path, file);
  train::load_checkpoint(path, trainer);
  CHECK(standard_error_of(step).find("a weight that is no parameter") != std::string::npos);
}
