#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "mantissa/core/dims.h"

namespace mantissa {

/// A height and a width. One number stands for both.
struct Size2d {
  constexpr Size2d(int64_t both = 0) : height(both), width(both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  constexpr int64_t area() const { return height * width; }
  bool operator==(const Size2d&) const = default;

  int64_t height;
  int64_t width;
};

/// As "3x5".
std::string to_string(Size2d size);

namespace ops {

/// A window that slides over images, as convolution and pooling have.
struct Window {
  Size2d kernel;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
};

/// How many places the window takes on images of shape [N, C, H, W]. Throws, naming `op`, if it is malformed
/// or does not fit.
Size2d window_positions(std::string_view op, const Shape& images, const Window& window);

}  // namespace ops
}  // namespace mantissa
