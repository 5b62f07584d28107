#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

namespace mantissa::ops {

/// How a packed tensor falls into blocks. It is seen as [outer, rows, middle, columns, inner], and a block
/// takes a stretch of the rows and of the columns. The blocks are numbered as an array of the same five axes.
struct BlockGrid {
  int64_t outer = 1, rows = 1, middle = 1, columns = 1, inner = 1;
  int64_t block_rows = 1, block_columns = 1;

  MANTISSA_PORTABLE int64_t row_blocks() const { return (rows + block_rows - 1) / block_rows; }
  MANTISSA_PORTABLE int64_t column_blocks() const { return (columns + block_columns - 1) / block_columns; }
  MANTISSA_PORTABLE int64_t blocks() const { return outer * row_blocks() * middle * column_blocks() * inner; }

  /// A line is one [columns, inner] of the tensor.
  MANTISSA_PORTABLE int64_t first_block_of_line(int64_t line) const {
    const int64_t band = line / (middle * rows) * row_blocks() + line / middle % rows / block_rows;
    return (band * middle + line % middle) * column_blocks() * inner;
  }

  MANTISSA_PORTABLE int64_t block_of(int64_t element) const {
    return first_block_of_line(element / (columns * inner)) +
           element / inner % columns / block_columns * inner + element % inner;
  }
};

}  // namespace mantissa::ops
