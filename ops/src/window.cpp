#include "mantissa/ops/window.h"

#include "mantissa/core/error.h"

namespace mantissa {

std::string to_string(Size2d size) { return concat(size.height, "x", size.width); }

namespace ops {
namespace {

void check_range(std::string_view op, std::string_view what, Size2d size, int64_t least) {
  constexpr int64_t most = int64_t{1} << 24;
  if (size.height < least || size.width < least || size.height > most || size.width > most) {
    throw Error(op, ": the ", what, " must be from ", least, " to 2^24, but is ", size);
  }
}

}  // namespace

Size2d window_positions(std::string_view op, const Shape& images, const Window& window) {
  if (images.size() != 4 || images.slice(1, 4).contains(0)) {
    throw Error(op, ": needs images of shape [batch, channels, height, width], but got ", images);
  }
  check_range(op, "kernel size", window.kernel, 1);
  check_range(op, "stride", window.stride, 1);
  check_range(op, "padding", window.padding, 0);
  check_range(op, "dilation", window.dilation, 1);
  const Size2d padded(images[2] + 2 * window.padding.height, images[3] + 2 * window.padding.width);
  const Size2d extent((window.kernel.height - 1) * window.dilation.height + 1,
                      (window.kernel.width - 1) * window.dilation.width + 1);
  if (extent.height > padded.height || extent.width > padded.width) {
    throw Error(op, ": a window of ", extent, " does not fit images that are ", padded,
                " with their padding");
  }
  return {(padded.height - extent.height) / window.stride.height + 1,
          (padded.width - extent.width) / window.stride.width + 1};
}

}  // namespace ops
}  // namespace mantissa
