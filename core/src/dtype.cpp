#include "mantissa/core/dtype.h"

#include <array>

namespace mantissa {

std::string to_string(DType dtype) {
  constexpr std::array names{"bool", "u8", "i32", "i64", "e4m3", "e5m2", "f16", "bf16", "f32"};
  return names.at(static_cast<size_t>(dtype));
}

}  // namespace mantissa
