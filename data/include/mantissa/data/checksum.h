#pragma once

#include <string>
#include <string_view>

#include "mantissa/core/tensor.h"

namespace mantissa::data {

/// The CRC-32 of all that is added, to tell whether data has changed.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);
  /// Its elements in row-major order.
  Checksum& add(const Tensor& tensor);
  /// Each with a line end.
  Checksum& add(const std::vector<std::string>& lines);
  /// As adding `bytes` bytes whose own checksum is `value`.
  Checksum& add_summed(uint32_t value, int64_t bytes);

  uint32_t value() const { return static_cast<uint32_t>(sum_); }
  /// Eight hexadecimal digits.
  std::string text() const;

 private:
  uint64_t sum_ = 0;
};

}  // namespace mantissa::data
