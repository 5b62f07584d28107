#pragma once

#include "functions/families.h"

namespace mantissa::detail {

inline Attributes attributes_of(const ops::Window& window) {
  const auto pair = [](Size2d size) { return Dims{size.height, size.width}; };
  return {{"kernel", pair(window.kernel)},
          {"stride", pair(window.stride)},
          {"padding", pair(window.padding)},
          {"dilation", pair(window.dilation)}};
}

}  // namespace mantissa::detail
