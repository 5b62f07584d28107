#include "commands/bench.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "../examples/lstm.h"
#include "../examples/unet.h"
#include "common/terminal.h"

#include "mantissa/mantissa.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::apps {
namespace {

struct Workload {
  std::string_view model;
  int64_t batch_size;
};

Workload parse_workload(std::string_view name) {
  constexpr int64_t largest_batch = 65536;
  const size_t split = name.rfind("-b");
  int64_t batch_size = 0;
  if (split == std::string_view::npos ||
      std::from_chars(name.data() + split + 2, name.end(), batch_size).ptr != name.end() || batch_size < 1 ||
      batch_size > largest_batch) {
    throw InputError("a workload is a model and a batch size of up to ", largest_batch,
                     ", as in lenet-b128, but got ", in_quotes(name));
  }
  return {name.substr(0, split), batch_size};
}

/// A model with its optimiser and its loss on one random batch.
struct StepParts {
  std::shared_ptr<nn::ModuleBase> model;
  std::unique_ptr<train::Optimizer> optimizer;
  std::function<Tensor()> loss;
};

/// Channels-last, as a loader's batches are.
Tensor random_images(const Shape& shape, Device device) {
  return ops::packed(randn(shape, {DType::f32, device}), channels_last(), DType::f32);
}

StepParts with_sgd(const std::shared_ptr<nn::ModuleBase>& model, Device device,
                   std::function<Tensor()> loss) {
  model->set_device(device);
  return {model,
          std::make_unique<train::Sgd>(model->parameters(), train::SgdOptions{.lr = 0.001, .momentum = 0.9}),
          std::move(loss)};
}

StepParts with_adamw(const std::shared_ptr<nn::ModuleBase>& model, Device device,
                     std::function<Tensor()> loss) {
  model->set_device(device);
  return {model, std::make_unique<train::AdamW>(model->parameters(), train::AdamWOptions{.lr = 0.0001}),
          std::move(loss)};
}

StepParts classifier_parts(const models::CatalogEntry& entry, int64_t batch_size, Device device) {
  const models::ImageProblem& problem = entry.default_problem;
  const std::shared_ptr<models::Classifier> model = entry.make(problem);
  const Tensor images =
      random_images({batch_size, problem.channels, problem.size.height, problem.size.width}, device);
  const Tensor labels = randint(0, problem.classes, {batch_size}, {DType::i64, device});
  return with_sgd(model, device, [=] { return cross_entropy((*model)(images), labels); });
}

StepParts bart_parts(int64_t batch_size, Device device) {
  constexpr int64_t length = 32;
  const auto model = std::make_shared<models::Bart>();
  const auto tokens = [&] {
    return randint(4, model->config().vocab_size, {batch_size, length}, {DType::i64, device});
  };
  return with_adamw(model, device, [model, source = tokens(), inputs = tokens(), targets = tokens()] {
    return cross_entropy(flatten((*model)(source, Tensor(), inputs), 0, 1), flatten(targets));
  });
}

template <class Model, const auto& Config>
StepParts decoder_parts(int64_t batch_size, Device device) {
  const auto model = std::make_shared<Model>(Config);
  const auto tokens = [&] {
    return randint(0, model->vocab_size(), {batch_size, model->max_positions()}, {DType::i64, device});
  };
  return with_adamw(model, device,
                    [model, inputs = tokens(), targets = tokens()] { return model->loss(inputs, targets); });
}

StepParts unet_parts(int64_t batch_size, Device device) {
  constexpr int64_t side = 64;
  const auto model = std::make_shared<example::UNet>();
  const Tensor images = random_images({batch_size, 3, side, side}, device);
  const Tensor masks = randint(0, 2, {batch_size, 1, side, side}, {DType::f32, device});
  return with_sgd(model, device, [=] { return binary_cross_entropy_with_logits((*model)(images), masks); });
}

StepParts lstm_parts(int64_t batch_size, Device device) {
  constexpr int64_t length = 400;
  const auto model = std::make_shared<example::Forecaster>();
  const auto signals = [&] { return randn({batch_size, length, 1}, {DType::f32, device}); };
  return with_adamw(model, device, [model, inputs = signals(), targets = signals()] {
    return mse_loss((*model)(inputs), targets);
  });
}

/// The workloads that are no classifiers.
const std::map<std::string_view, StepParts (*)(int64_t, Device)> other_models{
    {"bart", bart_parts},
    {"gpt-char", decoder_parts<models::Gpt2, models::gpt_char_config>},
    {"llama", decoder_parts<models::Llama, models::small_llama_config>},
    {"lstm", lstm_parts},
    {"unet", unet_parts}};

struct Timing {
  double median_ms, least_ms;
  int64_t steps;
};

Timing time_steps(Device device, double seconds, const std::function<void()>& step,
                  size_t least_samples = 3) {
  using Clock = std::chrono::steady_clock;
  // In training the host runs ahead of a GPU, so it is not made to wait for every step here either.
  const int64_t steps_per_sample = device == Device::cpu ? 1 : 20;
  std::vector<double> times;
  for (double total = 0; train::on_any_rank(total < 1000 * seconds || times.size() < least_samples);
       total += times.back()) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < steps_per_sample; ++i) step();
    synchronize(device);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return {times[times.size() / 2] / static_cast<double>(steps_per_sample),
          times.front() / static_cast<double>(steps_per_sample), std::ssize(times) * steps_per_sample};
}

/// What a forward pass keeps for backward. The weights' working copies are there already.
int64_t saved_bytes(const train::Trainer& trainer, const StepParts& parts, Device device) {
  const int64_t before = memory_stats(device).live_bytes;
  const Tape tape;
  const amp::Autocast autocast = trainer.autocast();
  const Tensor loss = parts.loss();
  return memory_stats(device).live_bytes - before;
}

/// Rounds one tensor that stays in the processor's cache to e4m3, to nearest even.
void bench_quantizer(const BenchFlags& flags, Device device) {
  const Tensor values = randn({1 << 16}, {DType::f32, device});
  const Quantizer quantizer{NumberFormat::parse("e4m3")};
  const double ms = time_steps(device, flags.seconds, [&] { ops::quantize(values, quantizer); }).median_ms;
  const double per_second = static_cast<double>(values.numel()) * 1000 / ms;
  const nlohmann::ordered_json result{
      {"workload", flags.workload}, {"step_ms", ms}, {"elements_per_second", per_second}};
  print_line(flags.json ? result.dump()
                        : aligned_table({{"device", describe_device(flags.precision, device)},
                                         {flags.workload,
                                          fmt::format("{:.2f} billion elements/s", per_second / 1e9)}}));
}

}  // namespace

void bench(const BenchFlags& flags) {
  if (!(flags.seconds > 0 && flags.seconds <= 3600))
    throw InputError("--seconds must be above 0 and at most 3600, but is ", flags.seconds);
  const Device device = choose_device(flags.precision);
  if (flags.workload == "quantize") return bench_quantizer(flags, device);
  const Workload workload = parse_workload(flags.workload);
  const models::CatalogEntry* entry =
      other_models.contains(workload.model) ? nullptr : &models::find_model(workload.model);
  amp::Policy policy = choose_policy(flags.precision, device, entry == nullptr || entry->gains_from_cpu_bf16);
  const auto [first, end] = own_share(workload.batch_size);
  const StepParts parts = entry != nullptr ? classifier_parts(*entry, end - first, device)
                                           : other_models.at(workload.model)(end - first, device);
  if (dynamic_cast<models::LanguageModel*>(parts.model.get()) != nullptr)
    policy = with_head_rule(policy, /*is_rounded=*/false);
  train::TrainerOptions options = choose_trainer_options(flags.precision);
  if (workload.model == "gpt-char")
    options.max_grad_norm = models::pretraining_hyperparameters.clip_norm.value();
  train::Trainer trainer(*parts.model, *parts.optimizer, policy, options);
  const auto step = [&] { trainer.step(parts.loss); };

  time_steps(device, flags.seconds / 4, step, /*least_samples=*/2);
  const int64_t earlier_allocations = memory_stats(device).system_allocations;
  const DeviceStats earlier = device_stats(device);
  const auto [median, least, steps] = time_steps(device, flags.seconds, step);
  const DeviceStats later = device_stats(device);
  const double samples_per_second = static_cast<double>(workload.batch_size) * 1000 / median;

  if (!flags.json) {
    return print_line(
        aligned_table({{"device", describe_device(flags.precision, device)},
                       {"precision", describe_precision(trainer, device)},
                       {flags.workload, fmt::format("{:.3f} ms a step, {:.0f} samples/s (median of {} steps)",
                                                    median, samples_per_second, steps)}}));
  }
  const nlohmann::ordered_json result{
      {"workload", flags.workload},
      {"precision", policy.precision()},
      {"opt_level", to_string(policy.level())},
      {"emulated", is_emulated(policy, device)},
      {"device", to_string(device)},
      {"device_name", device_name(device)},
      {"instruction_set", cpu_instruction_set()},
      {"ranks", ranks().count},
      {"threads", num_threads()},
      {"step_ms", median},
      {"fastest_step_ms", least},
      {"samples_per_second", samples_per_second},
      {"steps", steps},
      {"graph_replays", later.replays - earlier.replays},
      {"host_reads", later.host_reads - earlier.host_reads},
      {"skipped_steps", trainer.scaler().skipped_steps()},
      {"peak_tensor_bytes", memory_stats(device).peak_bytes},
      {"system_allocations", memory_stats(device).system_allocations - earlier_allocations},
      {"saved_bytes", saved_bytes(trainer, parts, device)}};
  print_line(result.dump());
}

}  // namespace mantissa::apps
