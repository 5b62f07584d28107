#include "mantissa/nn/skip_init.h"

#include <cmath>
#include <set>

#include "skipped_init.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/reduce.h"

namespace mantissa::nn {
namespace {

thread_local SkippedInit* innermost_skipped_init = nullptr;

bool holds_nan(const Tensor& tensor) {
  return is_floating(tensor.dtype()) && tensor.numel() > 0 &&
         std::isnan(ops::reduce(ops::Reducer::max, tensor, Axes::iota(tensor.rank()), DType::f32).item());
}

}  // namespace

SkippedInit::SkippedInit() : outer_(std::exchange(innermost_skipped_init, this)) {}

SkippedInit::~SkippedInit() { innermost_skipped_init = outer_; }

SkippedInit* SkippedInit::current() { return innermost_skipped_init; }

Tensor SkippedInit::in_place_of_draw(const Shape& shape) {
  // NaN also spreads to whatever a constructor computes from it.
  Tensor values = full(shape, NAN);
  draw_random(RandomStream::initialisation, values.numel());
  placeholders_.push_back(values.state().storage);
  return values;
}

bool SkippedInit::is_loaded(const Tensor& tensor) const {
  const auto loaded = loaded_.find(tensor.state().storage);
  return (loaded != loaded_.end() && loaded->second == tensor.version()) || !holds_nan(tensor);
}

void SkippedInit::require_all_loaded() const {
  std::set<const detail::Storage*> seen;
  std::set<std::string> missing;
  for (const auto& [module, lifetime] : modules_) {
    if (lifetime.expired()) continue;
    for (const auto& [name, tensor] : module->state_dict()) {
      if (seen.insert(tensor.state().storage.get()).second && !is_loaded(tensor))
        missing.insert(child_path(module->scope().path(), name));
    }
  }
  if (!missing.empty()) {
    throw InputError("skip_init: these were neither initialised nor loaded: ",
                     join_some({missing.begin(), missing.end()}, 8));
  }
  for (const StorageHandle& placeholder : placeholders_) {
    if (!placeholder.expired() && !seen.contains(placeholder.lock().get())) {
      throw InputError(
          "skip_init: a tensor from nn::init is kept outside the parameters and buffers, where loading "
          "cannot reach it; list it with add_buffer()");
    }
  }
}

void skip_init(const std::function<void()>& build_and_load) {
  SkippedInit skipped;
  build_and_load();
  skipped.require_all_loaded();
}

}  // namespace mantissa::nn
