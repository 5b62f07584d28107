// Goto and van de Geijn's scheme (2008): a block of b is packed into panels that stay in the second-level
// cache, while a few rows of a at a time pass over them.

#include "cpu/blocked_product.h"

#include <limits>

#include "cpu/finisher.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"

namespace mantissa::ops::cpu {
namespace {

/// A block of b has 512 KB, and one of a this many rows and terms.
constexpr int64_t block_floats = 1 << 17, most_rows = 48, most_terms = 512;

struct Range {
  int64_t first, count;
  int64_t end() const { return first + count; }
};

/// The length of equal steps, of at most `most` and in whole `unit`s, that cover `count`.
int64_t even_step(int64_t count, int64_t most, int64_t unit) {
  return round_up(divide_up(count, divide_up(count, most)), unit);
}

/// A matrix whose lines, which are its rows or else its columns, are contiguous.
class Operand {
 public:
  explicit Operand(const Tensor& stack)
      : is_by_rows(stack.strides()[2] == 1),
        stride(stack.strides()[is_by_rows ? 1 : 2]),
        floats(stack.dtype() == DType::f32 ? stack.data<float>() : nullptr),
        data_(stack.bytes()),
        size_(size_of(stack.dtype())),
        widen_(simd().widener(stack.dtype())) {}

  void copy(Range lines, Range along, float* result, int64_t result_stride) const {
    if (floats != nullptr && along.count % vector_slack == 0)
      return simd().copy_block(floats + lines.first * stride + along.first, lines.count, along.count, stride,
                               result, result_stride);
    constexpr int64_t ahead = 6, cache_line = 64;
    for (int64_t line = lines.first; line < lines.end(); ++line, result += result_stride) {
      const std::byte* start = data_ + (line * stride + along.first) * size_;
      // The processor does not foresee short runs that lie far apart.
      for (int64_t i = 0; line + ahead < lines.end() && i < along.count * size_; i += cache_line)
        __builtin_prefetch(start + ahead * stride * size_ + i, 0, 2);
      widen_(start, result, along.count);
    }
  }

  PanelProduct::Runs runs_of(Range rows, Range columns) const {
    const Range lines = is_by_rows ? rows : columns, along = is_by_rows ? columns : rows;
    if (lines.count <= 0 || along.count <= 0) return {};
    return {data_ + (lines.first * stride + along.first) * size_, lines.count, along.count * size_,
            stride * size_};
  }

  const bool is_by_rows;
  const int64_t stride;
  const float* const floats;  ///< Null unless it is f32.

 private:
  const std::byte* data_;
  int64_t size_;
  SimdKernels::Widen widen_;
};

/// How many parts the rows, the columns and the terms are each cut into.
struct Grid {
  int rows = 1, columns = 1, terms = 1;
};

/// The grid whose workers each move the least: their parts of both operands, and of the partial sums.
Grid choose_grid(int64_t rows, int64_t columns, int64_t terms, int workers) {
  Grid best;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int r = workers; r >= 1; --r) {
    for (int c = 1; workers % r == 0 && r * c <= workers; ++c) {
      if (workers % (r * c) != 0 || workers / (r * c) > terms) continue;
      const int t = workers / (r * c);
      const int64_t m = divide_up(rows, r), n = round_up(divide_up(columns, c), vector_slack),
                    k = divide_up(terms, t);
      const int64_t moved = m * k + k * n + (t > 1 ? m * n : 0);
      if (moved < least) best = {r, c, t};
      least = std::min(least, moved);
    }
  }
  return best;
}

Range part_of(int64_t count, int parts, int part, int64_t unit) {
  const auto start = [&](int index) { return std::min(round_up(count * index / parts, unit), count); };
  return {start(part), start(part + 1) - start(part)};
}

class BlockedProduct {
 public:
  BlockedProduct(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result)
      : a_(a), b_(b), rows_(a.size(1)), terms_(a.size(2)), columns_(b.size(2)), finisher_(epilogue, result) {}

  void run() const {
    const int workers = workers_for(columns_ * terms_, divide_up(rows_, 16));
    const Grid grid = choose_grid(rows_, columns_, terms_, workers);
    const int64_t width = round_up(columns_, vector_slack);
    const bool is_in_place = finisher_.floats() != nullptr && width == columns_;
    // Each part of the terms has sums of its own.
    const Scratch partial(rows_ * width, grid.terms - (is_in_place ? 1 : 0));
    const auto sums_of = [&](int part) {
      return !is_in_place ? partial.of(part) : part == 0 ? finisher_.floats() : partial.of(part - 1);
    };
    const Scratch buffers(block_floats + (most_rows + vector_slack) * (most_terms + vector_slack), workers);
    parallel_for(workers, workers, [&](Share share) {
      const int part = share.worker % grid.terms, place = share.worker / grid.terms;
      multiply(part_of(rows_, grid.rows, place / grid.columns, a_.is_by_rows ? 1 : vector_slack),
               part_of(columns_, grid.columns, place % grid.columns, vector_slack),
               part_of(terms_, grid.terms, part, 1), sums_of(part), grid.terms == 1,
               buffers.of(share.worker));
    });
    if (grid.terms == 1) return;
    parallel_for(rows_, workers_for(rows_, columns_ * grid.terms), [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        float* sums = sums_of(0) + row * width;
        for (int part = 1; part < grid.terms; ++part)
          simd().add_rows(sums_of(part) + row * width, 1, columns_, sums);
        finisher_.finish(sums, row, 0, columns_);
      }
    });
  }

 private:
  /// With `finishes`, the terms are all that there are.
  void multiply(Range rows, Range columns, Range terms, float* sums, bool finishes, float* buffer) const {
    if (rows.count == 0 || columns.count == 0) return;
    const int64_t width = round_up(columns_, vector_slack);
    const int64_t term_step =
        even_step(terms.count, a_.is_by_rows ? most_terms : most_terms / 2, vector_slack);
    const int64_t column_step = even_step(columns.count, block_floats / term_step / panel_ * panel_, panel_);
    float *panels = buffer, *staged = buffer + block_floats;
    for (int64_t column = columns.first; column < columns.end(); column += column_step) {
      const Range n{column, std::min(column_step, columns.end() - column)};
      for (int64_t term = terms.first; term < terms.end(); term += term_step) {
        const Range k{term, std::min(term_step, terms.end() - term)};
        pack(k, n, panels, staged);
        for (int64_t row = rows.first; row < rows.end(); row += most_rows) {
          const Range m{row, std::min(most_rows, rows.end() - row)};
          PanelProduct product = left_block(m, k, staged);
          product.panels = panels;
          product.columns = n.count;
          product.c = sums + row * width + column;
          product.c_row = width;
          product.accumulate = term > terms.first;
          product.upcoming = m.end() < rows.end()
                                 ? a_.runs_of({m.end(), std::min(most_rows, rows.end() - m.end())}, k)
                                 : b_.runs_of({k.end(), std::min(term_step, terms.end() - k.end())}, n);
          simd().multiply_panels(product);
          for (int64_t i = row; finishes && k.end() == terms.end() && i < m.end(); ++i)
            finisher_.finish(sums + i * width + column, i, column, n.count);
        }
      }
    }
  }

  PanelProduct left_block(Range m, Range k, float* staged) const {
    PanelProduct product{
        .rows = m.count, .terms = k.count, .a = staged, .a_row = most_terms + vector_slack, .a_step = 1};
    if (!a_.is_by_rows) {
      product.a_row = 1;
      product.a_step = most_rows;
      if (m.count < most_rows) std::fill_n(staged, k.count * most_rows, 0.0F);
      a_.copy(k, m, staged, most_rows);
    } else if (a_.floats == nullptr) {
      a_.copy(m, k, staged, product.a_row);
    } else {
      product.a = a_.floats + m.first * a_.stride + k.first;
      product.a_row = a_.stride;
    }
    return product;
  }

  /// As PanelProduct has them, with zeros after the last column.
  void pack(Range k, Range n, float* panels, float* staged) const {
    const int64_t terms = round_up(k.count, vector_slack), lanes = simd().lanes;
    if (n.count % vector_slack != 0)
      std::fill_n(panels + n.count / panel_ * panel_ * terms, panel_ * terms, 0.0F);
    for (int64_t column = 0, step = b_.is_by_rows ? panel_ : lanes; column < n.count; column += step) {
      const Range columns{n.first + column, std::min(step, n.count - column)};
      float* target = panels + column / panel_ * panel_ * terms + column % panel_;
      if (b_.is_by_rows) {
        b_.copy(k, columns, target, panel_);
      } else if (b_.floats != nullptr && columns.count == lanes && terms == k.count) {
        const float* source = b_.floats + columns.first * b_.stride + k.first;
        simd().transpose_scaled(source, lanes, terms, b_.stride, nullptr, target, panel_);
      } else {
        if (columns.count < lanes || k.count < terms) std::fill_n(staged, lanes * terms, 0.0F);
        b_.copy(columns, k, staged, terms);
        simd().transpose_scaled(staged, lanes, terms, terms, nullptr, target, panel_);
      }
    }
  }

  Operand a_, b_;
  int64_t rows_, terms_, columns_, panel_ = simd().panel_columns;
  Finisher finisher_;
};

}  // namespace

bool suits_blocked_product(const Tensor& a, const Tensor& b) {
  const auto has_lines = [](const Tensor& stack) {
    return stack.size(0) == 1 && (stack.strides()[1] == 1 || stack.strides()[2] == 1);
  };
  constexpr int64_t least_side = 64;
  if (!has_lines(a) || !has_lines(b) || std::min(b.size(1), b.size(2)) < least_side) return false;
  // oneDNN would first need whole copies of narrow operands. In f32 it is the faster below AVX-512.
  return a.dtype() != DType::f32 || (a.size(1) >= least_side && simd().lanes == 16);
}

void blocked_product(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result) {
  BlockedProduct(a, b, epilogue, result).run();
}

}  // namespace mantissa::ops::cpu
