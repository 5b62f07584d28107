#include "support/chain.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::FaultCause;
using amp::Pass;
using amp::Policy;

namespace {

/// Trains until it diverges.
train::Diagnosis diagnosis_of(ChainTraining& training, const std::string& message) {
  check_error<DivergenceError>(
      [&] {
        for (int i = 0; i < 100; ++i) training.step();
      },
      message);
  return training.trainer.diagnosis().value_or(train::Diagnosis());
}

std::string remedies_of(const train::Diagnosis& diagnosis) {
  std::vector<std::string> texts;
  for (const train::Remedy& remedy : diagnosis.remedies) texts.push_back(remedy.text);
  return join(texts, "; ");
}

void check_fault(const std::optional<amp::Fault>& found, const std::string& layer, Pass pass,
                 FaultCause cause, const std::string& tensor) {
  REQUIRE(found);
  const amp::Fault fault = found.value_or(amp::Fault());
  CHECK(fault.layer.value_or("none") == layer);
  CHECK(fault.pass == pass);
  CHECK(fault.cause == cause);
  CHECK(fault.tensor == tensor);
}

}  // namespace

TEST_CASE("a forward overflow is traced to its layer, and only what cures it is advised") {
  ChainTraining training({300, 1000, 1e-4F}, Policy::fp16(), {.loss_scaling = amp::LossScaling::none()});
  training.loss_factor = 1e-3;
  const TensorMap before = snapshot(training.net.state_dict());
  const train::Diagnosis diagnosis = diagnosis_of(
      training, "in fc2 (linear, forward), where the output overflows fp16; the op's largest input is 1000");
  check_fault(diagnosis.fault, "fc2", Pass::forward, FaultCause::overflow, "output");
  // Exempting fc2 alone would only move the overflow into fc3's cast.
  CHECK(remedies_of(diagnosis) == "exempt fc2,fc3; deny linear; use bf16");
  CHECK(differing(before, training.net.state_dict()) == "");
  for (const train::Remedy& remedy : diagnosis.remedies) {
    ChainTraining cured({300, 1000, 1e-4F}, remedy.policy.value_or(Policy::fp16()),
                        {.loss_scaling = amp::LossScaling::none()});
    cured.loss_factor = 1e-3;
    CHECK_FALSE(cured.step().skipped());
  }
}

TEST_CASE("a backward overflow is traced to its layer, or to the loss scale") {
  ChainTraining steep({1e-4F, 1000, 1000}, Policy::fp16());
  const train::Diagnosis diagnosis = diagnosis_of(steep, "in fc2 (linear, backward)");
  check_fault(diagnosis.fault, "fc2", Pass::backward, FaultCause::overflow, "input gradient");
  CHECK(remedies_of(diagnosis) == "exempt fc2,fc1; deny linear; use bf16");

  ChainTraining scaled({1, 1, 100}, Policy::fp16(), {.loss_scaling = amp::LossScaling::fixed(1024)});
  CHECK(remedies_of(diagnosis_of(scaled, "in fc3 (linear, backward)")) ==
        "lower the loss scale from 1024, or let it be dynamic");
}

TEST_CASE("a NaN in the input or in a weight is named as such, in any precision") {
  for (const char* precision : {"fp32", "fp16", "fp8-delayed"}) {
    ChainTraining training({1, 1, 1}, Policy::named(precision));
    training.inputs = tensor({1, 2, 3, NAN, 5, 6, 7, 8}, {1, 8});
    const train::Diagnosis diagnosis = diagnosis_of(training, "mend the data");
    check_fault(diagnosis.fault, "fc1", Pass::forward, FaultCause::input, "input");

    ChainTraining spoilt({1, 1, NAN}, Policy::named(precision));
    check_fault(diagnosis_of(spoilt, "mend the initial weights").fault, "fc3", Pass::forward,
                FaultCause::weight, "weight");
  }
}

TEST_CASE("a runaway learning rate is named") {
  ChainTraining training({1, 1, 1}, Policy::bf16(), {}, 1000);
  training.loss = [&] { return mse_loss(training.net(training.inputs), training.inputs * 2); };
  CHECK(remedies_of(diagnosis_of(training, "overflows")).starts_with("lower the learning rate, as fc"));
}

TEST_CASE("a recipe's own overflow is named with its format") {
  ChainTraining training({1, 1, 1}, Policy::bf16().with_recipe(*Policy::named("fp8-direct").recipe()),
                         {.loss_scaling = amp::LossScaling::fixed(1 << 20)});
  diagnosis_of(training, "in fc3 (linear, backward), where the output gradient overflows e5m2");
}

TEST_CASE("a mask's minus infinity is no fault, and an op outside its domain is") {
  Chain net(1, 1, -1);
  const auto masked = [&] {
    return softmax(net(here(ones({1, 8}))) + tensor({0, 0, 0, 0, 0, 0, 0, -INFINITY}), 1);
  };
  CHECK_FALSE(amp::find_fault([&] { return sum(masked()); }));
  const auto fault = amp::find_fault([&] { return sum(log(masked() - 1)); });
  check_fault(fault, "none", Pass::forward, FaultCause::undefined, "output");
  CHECK(fault.value_or(amp::Fault()).op == "log");
  check_fault(amp::find_fault([&] {
                return sum(sqrt(net(here(zeros({1, 8})))));
              }),
              "none", Pass::backward, FaultCause::undefined, "input gradient");
}

TEST_CASE("a retried batch gives the step that the lower scale would have, and none is lost") {
  const auto weights_after = [](const train::TrainerOptions& options, int64_t retries) {
    manual_seed(0);
    ChainTraining training({1, 1, 3}, Policy::fp16(), options, 1e-3);
    training.loss = [&] { return sum(dropout(training.net(training.inputs), 0.5)); };
    for (int i = 0; i < 3; ++i) CHECK_FALSE(training.step().skipped());
    CHECK(training.trainer.scaler().skipped_steps() == 0);
    CHECK(training.trainer.scaler().retried_steps() == retries);
    return snapshot(training.net.state_dict());
  };
  CHECK(differing(weights_after({.retry_overflow = true}, 3),
                  weights_after({.loss_scaling = amp::LossScaling::fixed(8192)}, 0)) == "");

  ChainTraining hopeless({1, 1, NAN}, Policy::fp16(), {.retry_overflow = true});
  CHECK(hopeless.step().skipped());
  CHECK(hopeless.trainer.scaler().retried_steps() == 0);
}
