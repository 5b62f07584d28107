#include <deque>
#include <mutex>

#include "functions/families.h"

namespace mantissa {
namespace {

struct Registry {
  Registry() {
    using namespace detail;
    for (const OpList& family :
         {product_ops(), attention_ops(), image_ops(), normalization_ops(), embedding_ops(), dropout_ops(),
          arithmetic_ops(), unary_ops(), reduction_ops(), softmax_ops(), loss_ops(), comparison_ops(),
          shape_ops(), indexing_ops(), quantize_ops()}) {
      ops.insert(ops.end(), family.begin(), family.end());
    }
  }

  std::mutex mutex;
  detail::OpList ops;
  std::deque<OpDef> users_ops;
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
  for (const OpDef* known : registry().ops) {
    if (known->name() == op.name())
      throw Error("register_op: there is already an op named ", op.name(), "; rename yours, or use that one");
  }
  return *registry().ops.emplace_back(&registry().users_ops.emplace_back(op));
}

std::vector<const OpDef*> registered_ops() {
  const std::lock_guard lock(registry().mutex);
  return registry().ops;
}

const OpDef& find_op(std::string_view name) {
  std::vector<std::string> names;
  for (const OpDef* op : registered_ops()) {
    if (op->name() == name) return *op;
    names.emplace_back(op->name());
  }
  throw InputError("there is no op named ", in_quotes(name),
                   "; the nearest are: ", join(near_misses(name, names)));
}

}  // namespace mantissa
