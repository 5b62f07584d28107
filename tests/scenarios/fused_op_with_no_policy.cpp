// Under apex's O1, a fused layer norm in place of the built-in one met fp16 input with fp32 parameters, and
// threw. Its user had already left O2, whose checkpoints did not restore. Here the fused op is that of
// examples/, and op_without_policy/ shows that no op compiles without a policy.

#include "fused_layer_norm/op.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

/// The reported net has the widths 500 and 1000, and batch 128. The stand-in GPU is slow, and gets a fifth.
int64_t scaled(int64_t size) { return device() == Device::cuda && !is_real_gpu() ? size / 5 : size; }

template <class Norm>
struct NormedNet : nn::Sequential {
  NormedNet() {
    manual_seed(0);
    append<Norm>(scaled(500));
    append<nn::Linear>(scaled(500), scaled(1000));
    append<nn::ReLU>();
    append<Norm>(scaled(1000));
    append<nn::Linear>(scaled(1000), scaled(1000));
    set_device(device());
    x = here(randn({scaled(128), scaled(500)}));
    targets = here(randint(0, scaled(1000), {scaled(128)}));
  }

  Tensor loss() { return nll_loss(log_softmax((*this)(x), 1), targets); }

  Tensor x, targets;
};

template <class Norm>
struct NormedTraining {
  explicit NormedTraining(const Policy& policy)
      : trainer(net, sgd, policy, {.loss_scaling = {{.initial_scale = 1024}}}) {}
  float step() {
    return trainer.step([&] { return net.loss(); }).loss();
  }

  NormedNet<Norm> net;
  train::Sgd sgd{net.parameters(), {.lr = 0.05, .momentum = 0.9}};
  train::Trainer trainer;
};

template <class Norm>
std::string types_along(const Policy& policy) {
  NormedNet<Norm> net;
  const amp::Autocast autocast(policy);
  std::vector<std::string> types;
  for (const amp::PlannedOp& op : amp::trace_plan([&] { log_softmax(net(net.x), 1); }))
    types.push_back(to_string(op.output_dtype));
  return join(types);
}

}  // namespace

TEST_CASE("the types along the net are the same with the built-in layer norm and the fused one") {
  CHECK(types_along<nn::LayerNorm>(Policy::fp16()) == "f32, f16, f16, f32, f16, f32");
  CHECK(types_along<example::FusedLayerNorm>(Policy::fp16()) == "f32, f16, f16, f32, f16, f32");
  CHECK(types_along<example::FusedLayerNorm>(Policy::fp16().allow("fused_layer_norm")) ==
        "f16, f16, f16, f16, f16, f32");
}

TEST_CASE("the fused layer norm trains like the built-in one, at O1 and O2, on either list") {
  for (const OptLevel level : {OptLevel::O1, OptLevel::O2}) {
    for (const auto list : {&Policy::allow, &Policy::deny}) {
      NormedTraining<nn::LayerNorm> built_in((Policy::fp16(level).*list)("layer_norm"));
      NormedTraining<example::FusedLayerNorm> fused((Policy::fp16(level).*list)("fused_layer_norm"));
      const float start = fused.net.loss().item();
      for (int step = 0; step < 4; ++step)
        CHECK(fused.step() == doctest::Approx(built_in.step()).epsilon(1e-3));
      CHECK(fused.net.loss().item() < 0.7 * start);
      for (const char* gain : {"0.weight", "3.weight"}) {
        const Tensor expected = built_in.net.state_dict().at(gain);
        CHECK(norm(fused.net.state_dict().at(gain) - expected).item() < 0.02 * norm(expected - 1).item());
      }
    }
  }
}

TEST_CASE("the public checker passes the fused layer norm") {
  const auto fused = [](const std::vector<Tensor>& t) { return example::fused_layer_norm(t[0], t[1], t[2]); };
  const auto built_in = [](const std::vector<Tensor>& t) { return layer_norm(t[0], {7}, t[1], t[2]); };
  manual_seed(0);
  CHECK(check_op(fused, {randn({2, 3, 7}), randn({7}), randn({7})},
                 {.reference = built_in, .devices = {device()}})
            .size() == 3);
}

TEST_CASE("an O2 run resumes bit for bit") {
  const TemporaryFolder folder;
  NormedTraining<example::FusedLayerNorm> unbroken(Policy::fp16(OptLevel::O2));
  unbroken.step();
  train::save_checkpoint(folder.path() / "checkpoint.safetensors", unbroken.trainer);

  NormedTraining<example::FusedLayerNorm> resumed(Policy::fp16(OptLevel::O2));
  train::load_checkpoint(folder.path() / "checkpoint.safetensors", resumed.trainer);
  for (int step = 0; step < 2; ++step) CHECK(resumed.step() == unbroken.step());
  CHECK(differing(resumed.trainer.state(), unbroken.trainer.state()) == "");
}
