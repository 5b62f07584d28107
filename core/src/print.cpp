#include <algorithm>
#include <ostream>
#include <sstream>

#include "mantissa/core/tensor.h"
#include "mantissa/core/text.h"

namespace mantissa {
namespace {

constexpr int64_t most_shown_in_full = 1000;
constexpr int64_t shown_at_each_edge = 3;
constexpr std::string_view opening = "tensor(";

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor) {}

  std::string print() {
    // The first pass only finds the widest element, so that the second can align the columns.
    nest(0, 0);
    return nest(0, 0);
  }

 private:
  std::string element(int64_t offset) {
    const Tensor value = tensor_.as_strided({}, {}, offset);
    std::ostringstream stream;
    if (value.dtype() == DType::boolean) {
      stream << std::boolalpha << value.item<bool>();
    } else if (is_floating(value.dtype())) {
      stream << value.item();
    } else {
      stream << value.item<int64_t>();
    }
    const std::string text = stream.str();
    width_ = std::max(width_, text.size());
    return std::string(width_ - text.size(), ' ') + text;
  }

  std::string nest(int axis, int64_t offset) {
    if (axis == tensor_.rank()) return element(offset);
    const int64_t size = tensor_.shape()[axis];
    const bool shortened = tensor_.numel() > most_shown_in_full && size > 2 * shown_at_each_edge;
    std::vector<std::string> parts;
    for (int64_t i = 0; i < size; ++i) {
      if (shortened && i == shown_at_each_edge) {
        parts.emplace_back("...");
        i = size - shown_at_each_edge;
      }
      parts.push_back(nest(axis + 1, offset + i * tensor_.strides()[axis]));
    }
    const int inner_axes = tensor_.rank() - axis - 1;
    const std::string gap =
        inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(opening.size() + axis + 1, ' ');
    return concat("[", join(parts, "," + gap), "]");
  }

  const Tensor& tensor_;
  size_t width_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return concat(opening, "undefined)");
  const std::string values = tensor.numel() == 0 ? "[]" : Printer(tensor.detach_to(Device::cpu)).print();
  const std::string device = tensor.device() == Device::cpu ? "" : concat(", device=", tensor.device());
  return concat(opening, values, ", shape=", tensor.shape(), ", dtype=", tensor.dtype(), device, ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }
std::ostream& operator<<(std::ostream& stream, const Dims& dims) { return stream << to_string(dims); }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << to_string(device); }

}  // namespace mantissa
