#pragma once

// Takes the place of launch.cuh. Teams, members and elements all run backwards, which no kernel may notice.

#include <algorithm>
#include <bit>
#include <typeinfo>
#include <vector>

#include "cuda/launch/launch.h"
#include "host_gpu/kernel_log.h"

#undef MANTISSA_LAUNCHES
#define MANTISSA_LAUNCHES(...) template struct __VA_ARGS__;

namespace mantissa::ops::cuda {

/// Each of `size` members adds up every size-th term, and then they combine in a tree.
template <class Index, class Value, class Load, class Combine>
Value reduce_as_team(int64_t size, int64_t begin, int64_t end, Value identity, Load load, Combine combine) {
  // Two members without a term are enough to show that the identity is one.
  std::vector<Value> partial(std::min(size, std::max<int64_t>(end - begin, 0) + 2), identity);
  for (int64_t i = begin; i < end; ++i)
    partial[(i - begin) % size] = combine(partial[(i - begin) % size], load(static_cast<Index>(i)));
  for (size_t left = partial.size(); left > 1; --left)
    partial[left / 2 - 1] = combine(partial[left - 1], partial[left / 2 - 1]);
  return partial[0];
}

template <class Index>
struct Team {
  int64_t size;

  template <class Body>
  void for_each(Index begin, Index end, Body body) const {
    for (Index i = end - 1; i >= begin; --i) body(i);
  }

  template <class Body>
  void once(Body body) const {
    body();
  }

  static void add_once(int64_t& counter, int amount) { counter += amount; }
  static void raise_once(const Amax& amax, uint32_t magnitude) {
    *amax.bits = std::max(*amax.bits, amax.as_written(magnitude));
  }

  template <class Value, class Load, class Combine>
  Value reduce(Index begin, Index end, Value identity, Load load, Combine combine) const {
    return reduce_as_team<Index>(size, begin, end, identity, load, combine);
  }
};

/// Calls `body(launch, i)` for each i when the stream gets to it.
template <class Kernel, class Launch, class Body>
void submit_each(const Launch& launch, int64_t count, GpuStream stream, Body /*without captures*/) {
  using Index = typename IndexOf<Kernel>::Type;
  host_gpu::require(count > 0 && count == static_cast<Index>(count),
                    "a launch has a block, and its indices fit");
  host_gpu::submit_kernel(
      host_gpu::known_kernel<Kernel>, &launch, sizeof launch, stream,
      [](const void* bytes, int64_t i) { Body()(*static_cast<const Launch*>(bytes), static_cast<Index>(i)); },
      count);
}

template <class Kernel>
void ForEach<Kernel>::run(GpuStream stream) const {
  submit_each<Kernel>(*this, count, stream, [](const ForEach& launch, int64_t i) { launch.kernel(i); });
}

template <class Kernel>
void Threads<Kernel>::run(GpuStream stream) const {
  submit_each<Kernel>(*this, count, stream, [](const Threads& launch, auto i) {
    if constexpr (std::is_void_v<decltype(launch.kernel(i))>) {
      launch.kernel(i);
    } else {
      const auto written = launch.kernel(i);
      if (launch.amax.bits != nullptr) Team<int>::raise_once(launch.amax, magnitudes(written).fold(Larger()));
    }
  });
}

template <class Kernel>
void Teams<Kernel>::run(GpuStream stream) const {
  submit_each<Kernel>(*this, count, stream, [](const Teams& launch, auto i) {
    // The old device ignores the size asked for, to show that any other is right too.
    static const bool is_old = host_gpu::is_old();
    launch.kernel(Team<decltype(i)>{is_old ? 7 : static_cast<int64_t>(launch.size)}, i);
  });
}

template <class Kernel>
void Columns<Kernel>::run(GpuStream stream) const {
  const int64_t chunks = (rows - 1) / chunk_rows + 1;
  host_gpu::require(chunks < 1 << 16 && tile_width <= tile_size && std::has_single_bit<uint64_t>(tile_width),
                    "the tiles make a grid");
  submit_each<Kernel>(*this, chunks * columns, stream, [](const Columns& launch, auto i) {
    using Index = decltype(i);
    const auto chunk = static_cast<Index>(i / launch.columns),
               column = static_cast<Index>(i % launch.columns);
    const auto term = launch.kernel.terms(column);
    const int64_t first = chunk * launch.chunk_rows, end = std::min(first + launch.chunk_rows, launch.rows);
    launch.kernel.finish(
        chunk, column,
        reduce_as_team<Index>(tile_size / launch.tile_width, first, end, decltype(term(0)){}, term, Plus()));
  });
}

}  // namespace mantissa::ops::cuda
