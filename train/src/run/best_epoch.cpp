#include "run/best_epoch.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "run/prefixed.h"

#include "mantissa/nn/safetensors.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::train {
namespace {

std::optional<Mode> mode_of(const std::string& metric, std::optional<Mode> given) {
  const auto ends_with_any = [&](std::initializer_list<const char*> endings) {
    return std::ranges::any_of(endings, [&](const char* ending) { return metric.ends_with(ending); });
  };
  if (given) return given;
  if (ends_with_any({"accuracy"})) return Mode::max;
  return ends_with_any({"loss", "error", "perplexity"}) ? std::optional(Mode::min) : std::nullopt;
}

Tensor whole_number(int64_t value) { return Tensor::from<int64_t>({value}, {}); }

// No dtype is as wide as a double, and a rounded metric could compare differently after a resume.
Tensor bits_of(double value) { return whole_number(std::bit_cast<int64_t>(value)); }
double from_bits(const Tensor& bits) { return std::bit_cast<double>(bits.item<int64_t>()); }

}  // namespace

TensorMap users_state(const RunOptions& options) {
  TensorMap tensors;
  for (const auto& [name, part] : options.state) {
    if (name.empty() || name.find('.') != std::string::npos)
      throw InputError("a name in the run's state cannot be empty or hold a dot, but got ", in_quotes(name));
    add_prefixed(tensors, "state." + name, part.tensors());
  }
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) throw InputError(name, " is undefined; give it its shape before the run starts");
  }
  return tensors;
}

BestEpoch::BestEpoch(Trainer& trainer, const RunOptions& options) : trainer_(trainer), options_(options) {
  const std::string& monitor = options.monitor;
  if (!monitor.empty() && !monitor.starts_with(validation_prefix))
    throw InputError("only a validation metric may choose the weights, such as val_loss, but got ",
                     in_quotes(monitor));
  if (!monitor.empty() && !mode_of(monitor, options.mode))
    throw InputError("set RunOptions::mode, to say whether ", in_quotes(monitor), " should rise or fall");
  if (options.patience.value_or(1) < 1) throw InputError("RunOptions::patience must be at least one epoch");
  if (!(options.min_delta >= 0 && std::isfinite(options.min_delta)))
    throw InputError("RunOptions::min_delta must be finite and not negative, but is ", options.min_delta);
  users_state(options);
}

void BestEpoch::choose_monitor(const Metrics& metrics) {
  monitor_ = options_.monitor;
  if (monitor_.empty()) monitor_ = metrics.contains("val_accuracy") ? "val_accuracy" : "val_loss";
  if (metrics.contains(monitor_)) return;
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics) names.push_back(name);
  throw InputError("the validation metrics have no ", in_quotes(monitor_),
                   "; set RunOptions::monitor to one of: ", join(names));
}

double BestEpoch::score_of(const Metrics& metrics) const {
  return mode_of(monitor_, options_.mode) == Mode::max ? metrics.at(monitor_) : -metrics.at(monitor_);
}

TensorMap BestEpoch::live_tensors() const {
  TensorMap tensors = users_state(options_);
  // Under delayed scaling, the weights are rounded with the amax histories of their own time.
  for (const auto& [name, tensor] : trainer_.state()) {
    if (name.starts_with("model.") || name.starts_with("rounding.amax.")) tensors[name] = tensor;
  }
  return tensors;
}

void BestEpoch::consider(int64_t step, const Metrics& metrics) {
  if (!options_.keep_best && !options_.patience) return;
  choose_monitor(metrics);
  const double score = score_of(metrics);
  if (score > score_to_beat_ + options_.min_delta) {
    score_to_beat_ = score;
    epochs_without_improvement_ = 0;
  } else {
    ++epochs_without_improvement_;
  }
  if (!options_.keep_best || step == 0 || !(score > (metrics_.empty() ? -HUGE_VAL : score_of(metrics_))))
    return;
  step_ = step;
  metrics_ = metrics;
  tensors_ = live_tensors();
  for (auto& [name, tensor] : tensors_) tensor = ops::clone(tensor.detach_to(Device::cpu));
}

bool BestEpoch::is_out_of_patience(int64_t more) const {
  return options_.patience && epochs_without_improvement_ + more >= *options_.patience;
}

const Metrics& BestEpoch::restore() {
  for (const auto& [name, tensor] : live_tensors()) {
    if (const auto kept = tensors_.find(name); kept != tensors_.end()) ops::copy(kept->second, tensor);
  }
  return metrics_;
}

TensorMap BestEpoch::state() const {
  if (score_to_beat_ == -HUGE_VAL && epochs_without_improvement_ == 0) return {};
  TensorMap state{{"best.step", whole_number(step_)},
                  {"best.score_to_beat", bits_of(score_to_beat_)},
                  {"best.epochs_without_improvement", whole_number(epochs_without_improvement_)}};
  for (const auto& [name, value] : metrics_) state["best.metrics." + name] = bits_of(value);
  add_prefixed(state, "best.tensors", tensors_);
  return state;
}

Settings BestEpoch::settings() const {
  std::string monitor = options_.monitor.empty() ? "default" : options_.monitor;
  if (options_.mode) monitor += options_.mode == Mode::max ? " (max)" : " (min)";
  Settings all = options_.settings;
  all.insert({{"monitor", monitor},
              {"keep_best", options_.keep_best ? "yes" : "no"},
              {"min_delta", concat(options_.min_delta)}});
  return all;
}

TensorMap BestEpoch::read_state(const std::filesystem::path& checkpoint) {
  return part_under("extra.", nn::load_safetensors(checkpoint, "extra.best.").tensors);
}

void BestEpoch::load_state(const TensorMap& state) {
  if (!state.contains("best.step")) return;
  step_ = state.at("best.step").item<int64_t>();
  score_to_beat_ = from_bits(state.at("best.score_to_beat"));
  epochs_without_improvement_ = state.at("best.epochs_without_improvement").item<int64_t>();
  for (const auto& [name, bits] : part_under("best.metrics.", state)) metrics_[name] = from_bits(bits);
  tensors_ = part_under("best.tensors.", state);
}

}  // namespace mantissa::train
