#include "mantissa/amp/rounding_state.h"

#include "mantissa/core/text.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa::amp {
namespace {

using ops::Formula;

constexpr int64_t in_use = 0;
constexpr int64_t pending = 1;
constexpr int64_t earlier = 2;
constexpr std::string_view history_prefix = "amax.";

}  // namespace

RoundingState::RoundingState(int64_t history, const TensorMap& saved) : history_(history) {
  for (const auto& [name, tensor] : saved) {
    if (name.starts_with(history_prefix))
      rows_.emplace(name.substr(history_prefix.size()), std::ssize(rows_));
  }
  table_ = zeros({std::ssize(rows_), earlier + history_});
}

Tensor RoundingState::columns(int64_t first, int64_t count) const {
  return view::slice(table_, 1, first, first + count);
}

int64_t RoundingState::add_row(const std::string& key, Device device) {
  const auto row = std::ssize(rows_);
  const Tensor grown = zeros({row + 1, earlier + history_}, {DType::f32, device});
  if (row > 0) ops::copy(table_, view::slice(grown, 0, 0, row));
  table_ = grown;
  return rows_[key] = row;
}

Tensor RoundingState::pending_amax(Device device) {
  const std::lock_guard lock(mutex_);
  if (rows_.empty()) return {};
  table_ = table_.on(device);
  return columns(pending, 1);
}

Tensor RoundingState::saturation_counter(Device device) {
  const std::lock_guard lock(mutex_);
  return saturations_ = saturations_.on(device);
}

Tensor RoundingState::delayed_amax(const std::string& key, const Tensor& amax, bool remember) {
  const std::lock_guard lock(mutex_);
  const auto found = rows_.find(key);
  if (found == rows_.end() && !remember) return ops::real_scalar(0, amax.device());
  const int64_t start =
      (found != rows_.end() ? found->second : add_row(key, amax.device())) * (earlier + history_);
  table_ = table_.on(amax.device());
  const Tensor seen = table_.as_strided({}, {}, start + pending);
  if (remember) ops::map_into(Formula::maximum, seen, seen, amax);
  return table_.as_strided({}, {}, start + in_use);
}

void RoundingState::end_step(const Tensor& counted) {
  if (const std::lock_guard lock(mutex_); !rows_.empty()) {
    table_ = table_.on(counted.device());
    const Tensor history = columns(earlier, history_);
    ops::copy(ops::map(Formula::where, DType::f32, counted, columns(pending, history_), history), history);
    const Tensor largest = ops::reduce(ops::Reducer::absolute_max, history, {1}, DType::f32);
    ops::map_into(Formula::positive_or, columns(in_use, 1), largest, columns(in_use, 1));
  }
  discard_step();
}

void RoundingState::discard_step() {
  const std::lock_guard lock(mutex_);
  if (!rows_.empty()) ops::copy(ops::real_scalar(0, table_.device()), columns(pending, 1));
}

TensorMap RoundingState::state() const {
  const std::lock_guard lock(mutex_);
  TensorMap state{{"saturations", saturations_}};
  for (const auto& [key, row] : rows_)
    state[concat(history_prefix, key)] = table_.as_strided({table_.size(1)}, {1}, row * table_.size(1));
  return state;
}

void RoundingState::take(const RoundingState& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  history_ = other.history_;
  saturations_ = ops::clone(other.saturations_);
  table_ = ops::clone(other.table_);
  rows_ = other.rows_;
}

}  // namespace mantissa::amp
