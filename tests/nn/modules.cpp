#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

std::string describe(const nn::ModuleBase& model) {
  std::vector<std::string> parts;
  for (const auto& [name, parameter] : model.named_parameters())
    parts.push_back(concat(name, parameter.shape()));
  return join(parts, " ");
}

}  // namespace

TEST_CASE("LeNet has PyTorch's names and shapes") {
  CHECK(
      describe(models::LeNet()) ==
      "conv1.weight[6, 3, 5, 5] conv1.bias[6] conv2.weight[16, 6, 5, 5] conv2.bias[16] fc1.weight[120, 400] "
      "fc1.bias[120] fc2.weight[84, 120] fc2.bias[84] fc3.weight[10, 84] fc3.bias[10]");
}

TEST_CASE("nested modules give paths, and an absent bias is not listed") {
  CHECK(SmallNet().named_parameters()[2].name == "block.fc2.weight");
  CHECK(describe(nn::Conv2d(4, 6, 3, {.groups = 2, .bias = false})) == "weight[6, 2, 3, 3]");
}

TEST_CASE("layers start uniform within 1 / sqrt(fan in), and follow the seed") {
  manual_seed(1);
  const nn::Linear linear(400, 100);
  const nn::Conv2d conv(16, 100, 5);
  for (const Tensor& weight : {linear.weight, conv.weight}) {
    CHECK(amax(abs(weight)).item() <= 0.05F);
    CHECK(var(weight).item() == doctest::Approx(0.05 * 0.05 / 3).scale(0).epsilon(0.03));
  }
  manual_seed(1);
  CHECK(identical(nn::Linear(400, 100).weight, linear.weight));
}

TEST_CASE("a module refuses a name that would make its paths ambiguous") {
  struct Named : nn::Module<Named> {
    explicit Named(const std::string& name) {
      add_parameter("w", ones({1}));
      add<nn::Linear>(name, 1, 1);
    }
  };
  check_error([] { const Named twice("w"); }, "'w' is used twice");
  check_error([] { const Named dotted("a.b"); }, "hold a dot");
}

TEST_CASE("a state that does not fit is listed in full, and changes nothing") {
  SmallNet net;
  const TensorMap before = snapshot(net.state_dict());
  TensorMap other = SmallNet().state_dict();
  other.erase("head.bias");
  other["head.weight"] = zeros({8, 3});
  other["tail"] = zeros({1});
  check_error<InputError>([&] { net.load_state_dict(other); },
                          "head.weight has the shape [8, 3] instead of [3, 8]; 'tail' is not expected; "
                          "head.bias is missing");
  CHECK(differing(before, net.state_dict()) == "");
}

TEST_CASE("weights are saved in f32, whatever the model stores") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model.safetensors";
  models::LeNet saved;
  saved.set_dtype(DType::bf16);
  nn::save_weights(saved, path);
  for (const auto& entry : nn::load_safetensors(path).tensors) CHECK(entry.second.dtype() == DType::f32);
  models::LeNet loaded;
  nn::load_weights(loaded, path);
  saved.set_dtype(DType::f32);
  CHECK(differing(saved.state_dict(), loaded.state_dict()) == "");
}
