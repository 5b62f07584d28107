// Steps of real sizes on the stand-in, which runs nothing and counts what a GPU would be given.

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>

#include "host_gpu/ledger.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;
using host_gpu::Launch;

namespace {

using Launches = std::vector<Launch>;

/// What one step launches in the steady state.
struct Step {
  Launches passes, optimizer;

  int64_t launches() const { return std::ssize(passes) + std::ssize(optimizer); }
};

/// With MANTISSA_LIST_KERNELS set, it gives a line to each kernel too.
void print(const std::string& title, const Step& step) {
  struct Total {
    int64_t launches = 0, bytes = 0;
  };
  std::map<std::string, Total> totals;
  const bool lists = std::getenv("MANTISSA_LIST_KERNELS") != nullptr;
  for (const Launches* part : {&step.passes, &step.optimizer}) {
    for (const Launch& launch : *part) {
      const std::string product = launch.multiplies ? concat(" in ", *launch.multiplies) : "";
      const std::string kind =
          lists ? launch.name + product : (product.empty() ? "the rest" : "products" + product);
      for (const std::string& row : {std::string(), "  " + kind}) {
        ++totals[row].launches;
        totals[row].bytes += launch.bytes;
      }
    }
  }
  for (const auto& [row, total] : totals)
    std::cout << std::setw(5) << total.launches << " launches" << std::setw(8) << total.bytes / 1'000'000
              << " MB  " << (row.empty() ? title : row) << '\n';
}

Step steady_step(nn::ModuleBase& model, train::Optimizer& optimizer, const Policy& policy,
                 const std::function<Tensor()>& loss) {
  REQUIRE(host_gpu::is_dry());
  train::Trainer trainer(model, optimizer, policy, {.graph = false});
  for (int warm_up = 0; warm_up < 2; ++warm_up) trainer.step(loss);
  host_gpu::ledger().clear();
  trainer.step(loss);
  const Launches& all = host_gpu::ledger();
  const auto gradient_norm = std::ranges::find(all, "SumSquares", &Launch::name);
  REQUIRE(gradient_norm != all.end());
  return {{all.begin(), gradient_norm}, {gradient_norm, all.end()}};
}

Step airbench_step(const Policy& policy) {
  const models::CatalogEntry& entry = models::find_model("airbench");
  const models::Hyperparameters& recipe = entry.hyperparameters;
  const auto model = entry.make(entry.default_problem);
  model->set_device(Device::cuda);
  const auto optimizer = train::make_optimizer(recipe, *model, {.batches_per_epoch = 25});
  data::ImageLoader loader(
      {zeros({recipe.batch_size, 3, 32, 32}, {DType::u8}), zeros({recipe.batch_size}, {DType::i64})},
      {.batch_size = recipe.batch_size, .device = Device::cuda});
  return steady_step(*model, *optimizer, policy, [&] {
    const data::Batch batch = loader.batch(0, 0);
    return cross_entropy((*model)(batch.inputs), batch.targets, {.label_smoothing = recipe.label_smoothing});
  });
}

Step bart_step(const Policy& policy) {
  models::Bart model;
  model.set_device(Device::cuda);
  train::AdamW adamw(model.parameters());
  const Tensor tokens = randint(4, model.config().vocab_size, {64, 29}, {DType::i64, Device::cuda});
  const Tensor mask = tokens != 1;
  return steady_step(model, adamw, policy, [&] {
    return cross_entropy(flatten(model(tokens, mask, tokens), 0, 1), flatten(tokens),
                         {.label_smoothing = 0.1});
  });
}

int64_t count_of(const Launches& launches, const std::function<bool(const Launch&)>& is_counted) {
  return std::ranges::count_if(launches, is_counted);
}

/// The share of the bytes that go through kernels of one element a thread.
double share_of_general_kernels(const Launches& launches) {
  double general = 0, all = 0;
  for (const Launch& launch : launches) {
    all += static_cast<double>(launch.bytes);
    if (launch.name.find("Elements") != std::string::npos || launch.name.starts_with("Extreme"))
      general += static_cast<double>(launch.bytes);
  }
  return general / all;
}

}  // namespace

TEST_CASE(
    "a 16-bit step has no fp32 product outside its optimiser, and moves its data through the fast kernels") {
  const std::map<std::string, Policy> policies{
      {"fp16", Policy::fp16()}, {"bf16", Policy::bf16()}, {"bf16 O2", Policy::bf16(OptLevel::O2)}};
  for (const auto& [model, take_step] :
       {std::pair("airbench", &airbench_step), std::pair("BART", &bart_step)}) {
    for (const auto& [precision, policy] : policies) {
      const std::string title = concat(model, " in ", precision);
      INFO(title);
      const Step step = take_step(policy);
      print(title, step);
      CHECK(count_of(step.passes, [](const Launch& launch) { return launch.multiplies.has_value(); }) > 20);
      CHECK(count_of(step.passes, [](const Launch& launch) { return launch.multiplies == DType::f32; }) == 0);
      CHECK(share_of_general_kernels(step.passes) < 0.01);
      if (take_step == &airbench_step) CHECK(step.launches() <= 250);
    }
  }
}

TEST_CASE("under fp8, BART multiplies in 8 bits, and most activations are measured as they are written") {
  const Step step = bart_step(Policy::named("fp8"));
  print("BART in fp8", step);
  const auto named = [&](std::string_view start) {
    return count_of(step.passes, [&](const Launch& launch) { return launch.name.starts_with(start); });
  };
  const int64_t products = count_of(
      step.passes, [](const Launch& launch) { return launch.multiplies && is_8_bit(*launch.multiplies); });
  // Each linear layer has three products, of its input, its weight and its output's gradient.
  REQUIRE(products > 100);
  CHECK(named("RoundToFloat8") == products);
  CHECK(named("MeasureAmax") - products / 3 < products / 3);
  CHECK(count_of(step.passes, [](const Launch& launch) { return launch.multiplies == DType::f32; }) == 0);
  CHECK(share_of_general_kernels(step.passes) < 0.01);
}

TEST_CASE("a head over an odd vocabulary moves its logits through the fast kernels") {
  nn::Linear head(768, 50'257, {.bias = false});
  head.set_device(Device::cuda);
  train::AdamW adamw(head.parameters());
  const Tensor states = zeros({8192, 768}, {DType::f32, Device::cuda}),
               targets = zeros({8192}, {DType::i64, Device::cuda});
  for (const char* precision : {"bf16", "fp8"}) {
    const Step step = steady_step(head, adamw, Policy::named(precision),
                                  [&] { return cross_entropy(head(states), targets); });
    CHECK_MESSAGE(share_of_general_kernels(step.passes) < 0.01, precision);
  }
}
