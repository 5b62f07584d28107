#include "trainers/images/pretrained.h"

#include <algorithm>

#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/train/saved_run.h"

namespace mantissa::apps {
namespace {

/// False unless `stored` is the same filters, but for three channels where these have one.
bool load_for_grey(const Tensor& filters, const Tensor& stored) {
  if (filters.rank() != 4 || filters.size(1) != 1 ||
      stored.shape() != Shape{filters.size(0), 3, filters.size(2), filters.size(3)})
    return false;
  ops::copy(ops::reduce(ops::Reducer::sum, stored, {1}, DType::f32), filters);
  return true;
}

}  // namespace

std::optional<std::string> load_pretrained(models::Classifier& model, const std::filesystem::path& weights,
                                           bool has_other_classes) {
  const std::string last = model.named_parameters().back().name;
  const std::string layer = last.substr(0, last.rfind('.'));
  TensorMap fresh = model.state_dict();
  std::erase_if(fresh, [&](const auto& entry) { return !entry.first.starts_with(layer + "."); });
  for (auto& [name, tensor] : fresh) tensor = ops::clone(tensor);

  nn::LoadReport left = nn::load_weights(model, weights, {.strict = false});
  const auto [first, filters] = model.named_parameters().front();
  if (std::ranges::count(left.mismatched, first) > 0 &&
      load_for_grey(filters, nn::adapt_weights(model, nn::read_weights(weights)).at(first)))
    std::erase(left.mismatched, first);
  const auto is_in_last_layer = [&](const std::string& name) { return fresh.contains(name); };
  // A strict load throws an error that lists every mismatch.
  if (!left.missing.empty() || !left.unexpected.empty() ||
      !std::ranges::all_of(left.mismatched, is_in_last_layer))
    nn::load_weights(model, weights);
  const bool is_new = has_other_classes || !left.mismatched.empty();
  for (const auto& [name, tensor] : model.state_dict()) {
    if (is_new && is_in_last_layer(name)) ops::copy(fresh.at(name), tensor);
  }
  train::require_finite_weights(model, weights);
  return is_new ? std::optional(layer) : std::nullopt;
}

}  // namespace mantissa::apps
