#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

namespace mantissa::ops::cuda {

/// One of the two axes along which a window slides.
template <class Index>
struct PoolAxis {
  Divisor<Index> full, pooled, stride;
  Word<Index> kernel, padding;
};

/// How the packs of channels-last images and of their pooled results correspond. A tap is a place in the
/// window: row * kernel width + column.
template <class Index>
struct PoolGeometry {
  Divisor<Index> channels;  ///< In packs.
  PoolAxis<Index> down, across;

  struct Place {
    Index image, y, x, channel;
  };

  MANTISSA_PORTABLE Place place_of(Index i, const Divisor<Index>& height, const Divisor<Index>& width) const {
    const auto [pixel, channel] = channels.divide(i);
    const auto [line, x] = width.divide(pixel);
    const auto [image, y] = height.divide(line);
    return {image, y, x, channel};
  }
  MANTISSA_PORTABLE Index index_of(const Place& place, Index height, Index width) const {
    return ((place.image * height + place.y) * width + place.x) * channels.value + place.channel;
  }
  MANTISSA_PORTABLE float area() const { return static_cast<float>(down.kernel * across.kernel); }

  /// Calls `visit(full pack, tap)` for what the window of the pooled pack `i` covers, in tap order.
  template <class Visit>
  MANTISSA_PORTABLE void for_each_tap(Index i, Visit visit) const {
    const Place at = place_of(i, down.pooled, across.pooled);
    const Index top = at.y * down.stride.value - down.padding;
    const Index left = at.x * across.stride.value - across.padding;
    MANTISSA_ROLLED
    for (Index y = top < 0 ? 0 : top; y < top + down.kernel && y < down.full.value; ++y) {
      MANTISSA_ROLLED
      for (Index x = left < 0 ? 0 : left; x < left + across.kernel && x < across.full.value; ++x)
        visit(index_of({at.image, y, x, at.channel}, down.full.value, across.full.value),
              static_cast<int32_t>((y - top) * across.kernel + x - left));
    }
  }

  /// Calls `visit(pooled pack, tap)` for each window that covers the full pack `i`. Gathering needs no atomic
  /// additions, whose order would change the bits from run to run.
  template <class Visit>
  MANTISSA_PORTABLE void for_each_window(Index i, Visit visit) const {
    const Place at = place_of(i, down.full, across.full);
    const auto [last_y, first_row] = down.stride.divide(at.y + down.padding);
    const auto [last_x, first_column] = across.stride.divide(at.x + across.padding);
    MANTISSA_ROLLED
    for (Index y = last_y, row = first_row; y >= 0 && row < down.kernel; --y, row += down.stride.value) {
      MANTISSA_ROLLED
      for (Index x = last_x, column = first_column; x >= 0 && column < across.kernel;
           --x, column += across.stride.value) {
        if (y < down.pooled.value && x < across.pooled.value)
          visit(index_of({at.image, y, x, at.channel}, down.pooled.value, across.pooled.value),
                static_cast<int32_t>(row * across.kernel + column));
      }
    }
  }
};

/// The tap of each maximum. Beside a fast view they are bytes.
template <class View>
using Winners = std::conditional_t<View::width == 1, Elements, Packs<uint8_t, View::width>>;

/// The maximum, or else the mean.
template <class View, bool TakesMaximum>
struct Pool {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  PoolGeometry<Index> geometry;
  View input, result;
  Winners<View> winners;

  MANTISSA_PORTABLE void operator()(Index i) const {
    Values values{};
    if constexpr (TakesMaximum) {
      auto taps = Pack<View::width, int32_t>::filled(-1);
      geometry.for_each_tap(i, [&](Index at, int32_t tap) {
        const Values next = input.read(at);
        MANTISSA_UNROLL
        for (int lane = 0; lane < View::width; ++lane) {
          const float value = next[lane];
          const bool wins = taps[lane] < 0 || value > values[lane] || value != value;
          values.lanes[lane] = wins ? value : values[lane];
          taps.lanes[lane] = wins ? tap : taps[lane];
        }
      });
      winners.write(i, taps);
      result.write(i, values);
    } else {
      geometry.for_each_tap(i, [&](Index at, int32_t) { values = values + input.read(at); });
      result.write(i, Values::of([&](int lane) { return values[lane] / geometry.area(); }));
    }
  }
};

template <class View, bool TookMaximum>
struct PoolBackward {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  PoolGeometry<Index> geometry;
  View grad, result;
  Winners<View> winners;

  MANTISSA_PORTABLE void operator()(Index i) const {
    Values totals{};
    geometry.for_each_window(i, [&](Index at, [[maybe_unused]] int32_t tap) {
      const Values terms = grad.read(at);
      if constexpr (TookMaximum) {
        const auto taps = winners.template read<int32_t>(at);
        totals = Values::of(
            [&](int lane) { return taps[lane] == tap ? totals[lane] + terms[lane] : totals[lane]; });
      } else {
        totals = totals + terms;
      }
    });
    result.write(
        i, Values::of([&](int lane) { return TookMaximum ? totals[lane] : totals[lane] / geometry.area(); }));
  }
};

MANTISSA_LAUNCHES_UNMIXED(Threads, Pool, true)
MANTISSA_LAUNCHES_UNMIXED(Threads, Pool, false)
MANTISSA_LAUNCHES_UNMIXED(Threads, PoolBackward, true)
MANTISSA_LAUNCHES_UNMIXED(Threads, PoolBackward, false)

}  // namespace mantissa::ops::cuda
