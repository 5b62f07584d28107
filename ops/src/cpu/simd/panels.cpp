#include "variant.h"

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

constexpr int tile_rows = 6, panel_vectors = vector_registers == 32 ? 4 : 2;
constexpr int64_t panel_columns = int64_t{panel_vectors} * lanes, line_floats = 16;

/// Works through what a product is to fetch, a few lines at a time, as arithmetic leaves the memory idle.
struct Fetcher {
  PanelProduct::Runs left;
  int64_t place = 0;

  MANTISSA_PORTABLE void fetch_some() {
    constexpr int64_t line_bytes = 64, lines = 3;
    if (left.count == 0) return;
    for (int64_t i = 0; i < lines; ++i) __builtin_prefetch(left.start + place + i * line_bytes, 0, 2);
    place += lines * line_bytes;
    if (place < left.bytes) return;
    place = 0;
    left.start += left.stride;
    --left.count;
  }
};

template <int Vectors>
MANTISSA_PORTABLE void store_tile(const Vector (&sums)[tile_rows][Vectors], int64_t rows, bool accumulate,
                                  float* c, int64_t c_row) {
#pragma GCC unroll 6
  for (int row = 0; row < tile_rows; ++row) {
    if (row == rows) break;
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      float* target = c + row * c_row + v * lanes;
      store(target, accumulate ? load(target) + sums[row][v] : sums[row][v]);
    }
  }
}

/// Rows past the last are not stored. With AdjacentRows they are read, and must be there.
template <int Vectors, bool AdjacentRows>
[[gnu::noinline]] void multiply_tile(const PanelProduct& p, int64_t first_row, const float* b, float* c,
                                     Fetcher& fetcher) {
  const int64_t rows = smaller(p.rows - first_row, tile_rows), step = AdjacentRows ? p.a_step : 1,
                terms = p.terms, c_row = p.c_row;
  const float* a[tile_rows];
  for (int row = 0; row < tile_rows; ++row)
    a[row] = AdjacentRows ? p.a + first_row + row : p.a + (first_row + (row < rows ? row : 0)) * p.a_row;
  Vector sums[tile_rows][Vectors] = {};
  for (int64_t first = 0, round = 0; first < terms; first += line_floats, ++round) {
    if (round < rows) {
      for (int64_t i = 0; i < Vectors * int64_t{lanes}; i += line_floats)
        __builtin_prefetch(c + round * c_row + i, 1);
    }
    fetcher.fetch_some();
    const int64_t end = smaller(first + line_floats, terms);
    // Unrolled, the sums no longer stay in registers.
#pragma GCC unroll 1
    for (int64_t k = first; k < end; ++k) {
      Vector right[Vectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < Vectors; ++v) right[v] = load(b + k * panel_columns + v * lanes);
#pragma GCC unroll 6
      for (int row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[row][v] += a[row][k * step] * right[v];
      }
    }
  }

  store_tile<Vectors>(sums, rows, p.accumulate, c, c_row);
}

template <int Vectors = panel_vectors>
void multiply_panel(const PanelProduct& p, int64_t row, int64_t column, Fetcher& fetcher) {
  if constexpr (Vectors > 1) {
    if (p.columns - column <= (Vectors - 1) * int64_t{lanes})
      return multiply_panel<Vectors - 1>(p, row, column, fetcher);
  }
  const float* panel = p.panels + column * ((p.terms + vector_slack - 1) / vector_slack * vector_slack);
  float* c = p.c + row * p.c_row + column;
  (p.a_row == 1 ? multiply_tile<Vectors, true> : multiply_tile<Vectors, false>)(p, row, panel, c, fetcher);
}

void multiply_panels(const PanelProduct& p) {
  Fetcher fetcher{p.upcoming};
  for (int64_t row = 0; row < p.rows; row += tile_rows) {
    for (int64_t column = 0; column < p.columns; column += panel_columns)
      multiply_panel(p, row, column, fetcher);
  }
}

void copy_block(const float* source, int64_t rows, int64_t columns, int64_t source_row, float* result,
                int64_t result_row) {
  constexpr int64_t rows_ahead = 8;
  for (int64_t row = 0; row < rows; ++row, source += source_row, result += result_row) {
    for (int64_t i = 0; i < columns; i += lanes) {
      fetch(source + rows_ahead * source_row + i);
      store(result + i, load(source + i));
    }
  }
}

}  // namespace

void add_panel_kernels(SimdKernels& table) {
  table.copy_block = copy_block;
  table.panel_columns = panel_columns;
  table.multiply_panels = multiply_panels;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
