#include <algorithm>
#include <deque>
#include <mutex>

#include "functions/families.h"

namespace mantissa {
namespace {

const detail::OpList& built_in_ops() {
  using namespace detail;
  static const OpList ops = [] {
    OpList joined;
    for (const auto family :
         {product_ops,  einsum_ops,      attention_ops,     convolution_ops,    recurrent_ops,
          pooling_ops,  resampling_ops,  normalization_ops, group_norm_ops,     embedding_ops,
          dropout_ops,  arithmetic_ops,  unary_ops,         activation_ops,     reduction_ops,
          cumsum_ops,   softmax_ops,     loss_ops,          pointwise_loss_ops, comparison_ops,
          shape_ops,    rearranging_ops, indexing_ops,      selection_ops,      sampling_ops,
          quantize_ops, rotary_ops,      linear_loss_ops})
      std::ranges::copy(family(), std::back_inserter(joined));
    return joined;
  }();
  return ops;
}

/// Users' ops.
struct Registry {
  std::mutex mutex;
  std::deque<OpDef> ops;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

std::string to_string(PrecisionClass precision) {
  constexpr std::array names{"lower", "fp32", "widest", "as is"};
  return names.at(static_cast<size_t>(precision));
}

const OpDef& register_op(const OpDef& op) {
  const std::lock_guard lock(registry().mutex);
  if (std::ranges::count(registry().ops, op.name(), &OpDef::name) > 0)
    throw Error("register_op: there is already an op named ", op.name(), "; rename yours, or use that one");
  return registry().ops.emplace_back(op);
}

std::vector<const OpDef*> registered_ops() {
  const std::lock_guard lock(registry().mutex);
  detail::OpList ops = built_in_ops();
  for (const OpDef& op : registry().ops) ops.push_back(&op);
  return ops;
}

bool is_built_in(const OpDef& op) { return std::ranges::count(built_in_ops(), &op) > 0; }

const OpDef& find_op(std::string_view name) {
  std::vector<std::string> names;
  const OpDef* found = nullptr;
  for (const OpDef* op : registered_ops()) {
    if (op->name() == name) found = op;
    names.emplace_back(op->name());
  }
  if (found != nullptr) return *found;
  throw InputError("there is no op named ", in_quotes(name),
                   "; the nearest are: ", join(near_misses(name, names)));
}

}  // namespace mantissa
