#pragma once

#include <algorithm>
#include <bit>

#include "cuda/launch/queue.h"

namespace mantissa::ops::cuda {

/// How the Columns launcher cuts a matrix. It depends only on the shape, so the bits repeat.
struct ColumnChunks {
  int64_t rows, columns;  ///< The columns are packs.
  int64_t tile_width, chunk_rows;

  ColumnChunks(int64_t row_count, int64_t column_count) : rows(row_count), columns(column_count) {
    // Eight packs are one line of the cache. A tile is wider only if its threads would lack rows.
    constexpr uint64_t line = 8, rows_in_thread = 8;
    const uint64_t widest = std::max(line, tile_size / std::bit_ceil(rows / rows_in_thread));
    tile_width = static_cast<int64_t>(std::bit_ceil(std::min<uint64_t>(columns, widest)));
    // No more chunks than one chunk can have rows, so a second pass over their results is the last.
    constexpr int64_t least_rows = 512, most_chunks = least_rows, enough_tiles = 1024;
    const int64_t wanted = std::min(most_chunks, divide_up(enough_tiles, divide_up(columns, tile_width)));
    chunk_rows = std::max(least_rows, divide_up(rows, wanted));
  }

  int64_t count() const { return divide_up(rows, chunk_rows); }

  template <class Kernel>
  void launch(const Kernel& kernel) const {
    enqueue(Columns<Kernel>{kernel, rows, columns, chunk_rows, tile_width});
  }
};

}  // namespace mantissa::ops::cuda
