#pragma once

#include "cuda/kernels/elements.h"

#include "mantissa/ops/window.h"

namespace mantissa::ops::cuda {

/// How the elements of channels-last images and of their pooled results correspond. A tap is a place in the
/// window: row * kernel width + column.
struct PoolGeometry {
  int64_t channels;
  Size2d full, pooled;
  Window window;

  struct Place {
    int64_t image, y, x, channel;
  };

  MANTISSA_PORTABLE Place place_of(int64_t i, Size2d size) const {
    const int64_t pixel = i / channels;
    return {pixel / size.area(), pixel / size.width % size.height, pixel % size.width, i % channels};
  }
  MANTISSA_PORTABLE int64_t index_of(const Place& place, Size2d size) const {
    return ((place.image * size.height + place.y) * size.width + place.x) * channels + place.channel;
  }

  /// Calls `visit(full element, tap)` for what the window of the pooled element `i` covers, in tap order.
  template <class Visit>
  MANTISSA_PORTABLE void for_each_tap(int64_t i, Visit visit) const {
    const Place at = place_of(i, pooled);
    for (int64_t row = 0; row < window.kernel.height; ++row) {
      const int64_t y = at.y * window.stride.height - window.padding.height + row;
      for (int64_t column = 0; column < window.kernel.width; ++column) {
        const int64_t x = at.x * window.stride.width - window.padding.width + column;
        if (y >= 0 && y < full.height && x >= 0 && x < full.width)
          visit(index_of({at.image, y, x, at.channel}, full), row * window.kernel.width + column);
      }
    }
  }

  /// Calls `visit(pooled element, tap)` for each window that covers the full element `i`. Gathering needs no
  /// atomic additions, whose order would change the bits from run to run.
  template <class Visit>
  MANTISSA_PORTABLE void for_each_window(int64_t i, Visit visit) const {
    const Place at = place_of(i, full);
    const int64_t top = at.y + window.padding.height;
    const int64_t left = at.x + window.padding.width;
    for (int64_t y = top / window.stride.height; y >= 0; --y) {
      const int64_t row = top - y * window.stride.height;
      if (row >= window.kernel.height) break;
      for (int64_t x = left / window.stride.width; x >= 0; --x) {
        const int64_t column = left - x * window.stride.width;
        if (column >= window.kernel.width) break;
        if (y < pooled.height && x < pooled.width)
          visit(index_of({at.image, y, x, at.channel}, pooled), row * window.kernel.width + column);
      }
    }
  }
};

/// The maximum if there are `winners`, and otherwise the mean.
struct Pool {
  PoolGeometry geometry;
  Elements input, result, winners;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    float total = 0;
    float best = 0;
    int64_t winner = -1;
    geometry.for_each_tap(i, [&](int64_t index, int64_t tap) {
      const float value = input.get(index);
      total += value;
      if (winner >= 0 && (best != best || value <= best)) return;
      best = value;
      winner = tap;
    });
    if (winners.data != nullptr) winners.set(i, winner);
    result.set(i, winners.data != nullptr ? best : total / static_cast<float>(geometry.window.kernel.area()));
  }
};

struct PoolBackward {
  PoolGeometry geometry;
  Elements grad, result, winners;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    float total = 0;
    geometry.for_each_window(i, [&](int64_t index, int64_t tap) {
      if (winners.data == nullptr || winners.get<int64_t>(index) == tap) total += grad.get(index);
    });
    result.set(i,
               winners.data != nullptr ? total : total / static_cast<float>(geometry.window.kernel.area()));
  }
};

MANTISSA_LAUNCHES(ForEach<Pool>)
MANTISSA_LAUNCHES(ForEach<PoolBackward>)

}  // namespace mantissa::ops::cuda
