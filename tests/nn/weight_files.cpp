#include "support/checks.h"

#include "mantissa/nn/containers.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/norms.h"
#include "mantissa/nn/state.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct Headed : nn::ModuleBase {
  explicit Headed(int64_t classes) : head(add<nn::Linear>("head", 3, classes)) {}

  nn::Linear& body = add<nn::Linear>("body", 2, 3);
  nn::BatchNorm2d& norm = add<nn::BatchNorm2d>("norm", 3);
  nn::Linear& head;
};

struct WeightFiles {
  std::filesystem::path saved(const TensorMap& tensors, const std::string& name = "weights") const {
    nn::save_safetensors(folder.path() / name, {tensors});
    return folder.path() / name;
  }
  bool is_loaded() const {
    return identical(model.body.weight, trained.body.weight) && identical(model.head.bias, trained.head.bias);
  }

  TemporaryFolder folder;
  Headed trained{4}, model{4};
};

}  // namespace

TEST_CASE_FIXTURE(WeightFiles, "the prefixes of PyTorch's wrappers are dropped") {
  for (const char* prefix : {"_orig_mod", "module", "module._orig_mod", "model.net"}) {
    TensorMap wrapped;
    add_prefixed(wrapped, prefix, trained.state_dict());
    auto compiled = wrapped.extract(concat(prefix, ".body.weight"));
    compiled.key() = concat(prefix, ".body._orig_mod.weight");
    wrapped.insert(std::move(compiled));
    model.body.weight.assign(zeros({3, 2}));
    nn::load_weights(model, saved(wrapped));
    CHECK(is_loaded());
  }
}

TEST_CASE_FIXTURE(WeightFiles, "shards are read through their index") {
  std::vector<std::string> entries;
  for (const auto& [name, tensor] : trained.state_dict()) {
    saved({{name, tensor}}, name);
    entries.push_back(concat('"', name, R"(": ")", name, '"'));
  }
  folder.write("model.safetensors.index.json", concat(R"({"weight_map": {)", join(entries), "}}"));
  nn::load_weights(model, folder.path());
  CHECK(is_loaded());
  saved({}, "head.bias");
  check_error<InputError>([&] { nn::load_weights(model, folder.path()); }, "lacks 'head.bias'");
}

TEST_CASE_FIXTURE(WeightFiles, "what PyTorch would convert or supply is converted or supplied") {
  TensorMap state = trained.state_dict();
  state.erase("norm.num_batches_tracked");
  state["body.bias"] = Tensor::from<int64_t>({1, 2, 3});
  nn::load_weights(model, saved(state));
  CHECK(model.body.bias.to_vector() == Floats{1, 2, 3});
}

TEST_CASE_FIXTURE(WeightFiles, "a load that is not strict takes what fits, and reports the rest") {
  using Names = std::vector<std::string>;
  Headed other(7);
  const Floats fresh = other.head.weight.to_vector();
  TensorMap state = trained.state_dict();
  state["extra"] = state.extract("body.bias").mapped();
  check_error<InputError>([&] { nn::load_weights(other, saved(state)); }, "head.bias has the shape");
  const nn::LoadReport report = nn::load_weights(other, saved(state), {.strict = false});
  CHECK(report.missing == Names{"body.bias"});
  CHECK(report.unexpected == Names{"extra"});
  CHECK(report.mismatched == Names{"head.bias", "head.weight"});
  CHECK(identical(other.body.weight, trained.body.weight));
  CHECK(other.head.weight.to_vector() == fresh);
}
