#include "support/chain.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;
using amp::TensorRole;

namespace {

const amp::Statistics& measured(ChainTraining& training) {
  training.trainer.measure_next_step();
  training.step();
  return training.trainer.statistics();
}

struct Noisy : nn::Module<Noisy> {
  nn::Linear& fc1 = add<nn::Linear>("fc1", 4, 8);
  nn::BatchNorm& norm = add<nn::BatchNorm>("norm", 8);
  nn::Linear& fc2 = add<nn::Linear>("fc2", 8, 3);
  Tensor forward(const Tensor& x) { return fc2(dropout(norm(fc1(x)), 0.3)); }
};

}  // namespace

TEST_CASE("a tensor's statistics are those worked out by hand") {
  ChainTraining training({1, 1, 1}, Policy::fp16(), {.loss_scaling = amp::LossScaling::none()});
  training.inputs = tensor({0, 0, 0x1p-30F, -0x1p-20F, 1, -1.5, 1 + 0x1p-12F, 70000}, {1, 8});
  const amp::Statistics& statistics = measured(training);
  REQUIRE(statistics.layers.size() == 3);
  const amp::TensorStatistics& input = statistics.layers[0].tensors.at(TensorRole::input);
  CHECK(input.name == "fp16");
  CHECK(input.amax == 70000);
  CHECK(input.histogram == std::map<int, double>{{-30, 0.125}, {-20, 0.125}, {0, 0.375}, {16, 0.125}});
  CHECK(input.zero == 0.25);
  CHECK(input.flushed.value_or(0) == doctest::Approx(1.0 / 6));
  CHECK(input.subnormal == 0.125);
  CHECK(input.saturated == 0.125);
  CHECK(input.snr_db.value_or(0) == doctest::Approx(10 * std::log10(4.2505 * 0x1p24)));
  CHECK(statistics.was_skipped);
}

TEST_CASE("a recipe's tensors are measured after their own blocks' scales") {
  ChainTraining training({1, 1, 1}, Policy::named("mxfp4"));
  // Each row is a block, scaled so that its largest value is 4. e2m1's least is 0.5, which is subnormal.
  training.inputs = tensor({1, 1, 1, 1, 1, 1, 0.125, 0.01, 64, 64, 64, 64, 64, 64, 8, 1}, {2, 8});
  const amp::TensorStatistics& input = measured(training).layers[0].tensors.at(TensorRole::input);
  CHECK(input.amax == 64);
  CHECK(input.histogram == std::map<int, double>{{-5, 0.0625}, {-4, 0.0625}, {-1, 0.125}, {2, 0.75}});
  CHECK(input.flushed == 0.125);
  CHECK(input.subnormal == 0.125);
  CHECK(input.saturated == 0);
}

TEST_CASE("gradients that underflow without scaling are traced to where they vanish") {
  for (const bool scales : {false, true}) {
    ChainTraining training({1, 1e-4F, 1}, Policy::fp16(),
                           {.loss_scaling = amp::LossScaling::fixed(scales ? 65536 : 1)});
    training.loss_factor = 1e-4;
    const std::vector<amp::Finding> found = amp::findings(measured(training));
    REQUIRE(found.size() == (scales ? 0 : 1));
    if (scales) continue;
    CHECK(found[0].kind == amp::Finding::Kind::underflow);
    CHECK(found[0].layer == "fc2");
    CHECK(found[0].role == TensorRole::input_gradient);
    CHECK(found[0].text.find("100% of its non-zero values become zero") != std::string::npos);
    CHECK(found[0].text.find("The loss scale of 1 is too low") != std::string::npos);
  }
}

TEST_CASE("updates that round away are counted, with masters and without") {
  for (const amp::OptLevel level : {amp::OptLevel::O2, amp::OptLevel::O3}) {
    ChainTraining training({1, 1, 1}, Policy::bf16(level), {}, 1e-4);
    const amp::UpdateStatistics updates =
        measured(training).layers[1].updates.value_or(amp::UpdateStatistics());
    // The diagonal's ones do not move in bf16, and the zeros beside them do.
    CHECK(updates.rounded_away == (level == amp::OptLevel::O3 ? 0.125 : 0));
    CHECK(updates.rounded_away_without_master.value_or(-1) == (level == amp::OptLevel::O3 ? -1 : 0.125));
  }
}

TEST_CASE("neither measuring nor profiling changes a result") {
  for (const Policy& policy : {Policy::fp16(), Policy::bf16(amp::OptLevel::O3), Policy::named("fp8-delayed"),
                               Policy::named("nvfp4")}) {
    const auto state_after = [&](bool watches) {
      manual_seed(0);
      Noisy net;
      net.set_device(device());
      train::AdamW adamw(net.parameters());
      train::Trainer trainer(net, adamw, policy);
      train::Profiler profiler(trainer);
      const auto loss = [&] { return cross_entropy(net(here(randn({6, 4}))), here(randint(0, 3, {6}))); };
      for (int i = 0; i < 6; ++i) {
        if (watches && i % 2 == 0) trainer.measure_next_step();
        watches&& i % 2 == 1 ? profiler.step(loss) : trainer.step(loss);
      }
      return snapshot(trainer.state());
    };
    CHECK(differing(state_after(true), state_after(false)) == "");
  }
}

TEST_CASE("a profile has each op's passes, kernel, casts and memory") {
  ChainTraining training({1, 1, 1}, Policy::fp16().exempt("fc1"));
  training.inputs = here(randn({512, 8}));
  train::Profiler profiler(training.trainer);
  for (int i = 0; i < 3; ++i) profiler.step(training.loss);
  const train::Profile profile = profiler.profile();
  CHECK(profile.steps == 2);
  REQUIRE(profile.ops.size() == 5);
  CHECK((profile.ops[0].layer == "fc1" && profile.ops[0].format == "fp32"));
  const train::ProfiledOp& op = profile.ops[1];
  CHECK((op.layer == "fc2" && op.op == "linear" && op.format == "fp16" && !op.kernel.empty()));
  CHECK((op.forward_ms > 0 && op.backward_ms > 0 && op.fp32_ms > 0));
  CHECK((op.cast_ms > 0 && op.cast_ms < op.total_ms()));
  CHECK((op.peak_bytes > 512 * 8 * 4 && op.peak_bytes <= profile.peak_bytes));
  CHECK(profile.saved_bytes < profile.fp32_saved_bytes);
}

TEST_CASE("a profile says whether the precision helped, and if not, why") {
  const auto verdict = [](double ms, bool emulated) {
    const train::ProfiledOp op{"fc", "linear", "bf16", "oneDNN", emulated, ms / 2, ms / 2, ms / 10, 10};
    return join(train::profile_findings({.precision = "bf16", .ops = {op}}), " ");
  };
  CHECK(verdict(5, false).find("bf16 was faster than fp32: forward and backward take 5 ms against 10") !=
        std::string::npos);
  CHECK(verdict(10.5, false).find("too small or too thin") != std::string::npos);
  CHECK(verdict(13, true).find("was slower") != std::string::npos);
  CHECK(verdict(13, true).find("emulated") != std::string::npos);
}
