// A user trained the MNIST CNN under apex's O1. Its ONNX export was full of fp16 casts, float() changed
// nothing, and nothing said whether tensor cores ran, or that they want sizes that are multiples of 8.

#include <algorithm>

#include "support/models.h"
#include "support/onnx_file.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

/// The MNIST CNN after two steps in fp16.
struct TrainedInHalf {
  TrainedInHalf() {
    SUBCASE("O1") {}
    SUBCASE("O2") { policy = Policy::fp16(OptLevel::O2); }
    net.set_device(device());
    train::Sgd sgd(net.parameters(), {.lr = 0.01});
    train::Trainer trainer(net, sgd, policy, {.loss_scaling = {{.initial_scale = 128}}});
    for (int step = 0; step < 2; ++step)
      REQUIRE_FALSE(trainer.step([&] { return cross_entropy(net(images), labels({3, 7})); }).skipped());
    net.eval();
  }

  OnnxFile exported(const nn::OnnxOptions& options = {}) {
    nn::export_onnx(net, images, folder.path() / "model.onnx", options);
    return read_onnx(folder.path() / "model.onnx");
  }

  Policy policy = Policy::fp16();
  models::MnistCnn net{{.channels = 1, .size = 8}};
  Tensor images = here(rand({2, 1, 8, 8}));
  TemporaryFolder folder;
};

}  // namespace

TEST_CASE_FIXTURE(TrainedInHalf, "every saved weight is fp32") {
  nn::save_weights(net, folder.path() / "model.safetensors");
  const TensorMap saved = nn::load_safetensors(folder.path() / "model.safetensors").tensors;
  CHECK(saved.size() == 16);
  for (const auto& entry : saved)
    CHECK(entry.second.dtype() == (entry.first.ends_with("num_batches_tracked") ? DType::i64 : DType::f32));
}

TEST_CASE_FIXTURE(TrainedInHalf, "an export has no cast and no half type, inside an autocast scope or not") {
  const OnnxFile outside = exported();
  const amp::Autocast autocast(policy);
  for (const OnnxFile& file : {outside, exported()}) {
    CHECK(file.ops.count("Conv") == 2);
    CHECK(file.ops.count("Cast") == 0);
    CHECK(file.types == std::set<std::string>{"FLOAT", "INT64"});
  }
}

TEST_CASE_FIXTURE(TrainedInHalf, "a disabling guard gives a pure fp32 forward pass") {
  const Tensor exact = net(images);
  const amp::Autocast autocast(policy);
  CHECK(net(images).dtype() == DType::f16);
  const amp::Autocast off(Policy::fp32());
  CHECK(identical(net(images), exact));
}

TEST_CASE_FIXTURE(TrainedInHalf, "a mixed export exists on request") {
  const amp::ResolvedPolicy casts(policy);
  const OnnxFile file = exported({.mixed = &casts});
  CHECK(file.ops.count("Cast") > 0);
  CHECK(file.types.contains("FLOAT16"));
}

TEST_CASE_FIXTURE(TrainedInHalf,
                  "the plan names each layer's kernel, and notes once the sizes that miss the fast path") {
  const amp::Autocast autocast(policy);
  const std::vector<amp::PlannedOp> plan = amp::trace_plan([&] { net(images); });
  std::vector<std::string> layers_with_kernels;
  for (const amp::PlannedOp& op : plan) {
    if (!op.kernel.empty()) layers_with_kernels.push_back(op.layer);
  }
  CHECK(join(layers_with_kernels) == "layer1.0, layer2.0, lin1");
  CHECK(amp::fast_path_note(plan) ==
        "sizes that are no multiple of 8 need padding or miss a GPU's tensor cores: layer1.0 (1), lin1 (10)");
}
