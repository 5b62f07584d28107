#pragma once

#include "cpu/parallel.h"
#include "cpu/tiles.h"

// How Winograd's convolution cuts images into tiles, and stores what it makes of them.

namespace mantissa::ops::cpu::winograd {

inline constexpr int64_t patch_side = 6, points = patch_side * patch_side;

/// Floats that stay in a second-level cache beside as many others.
inline constexpr int64_t cache_floats = 96 << 10;

/// How many tiles go through all the steps together. Filters that leave the cache need many, to be worth
/// fetching; otherwise the tiles should fit it themselves.
inline int64_t group_size(int64_t inputs, int64_t outputs, int64_t many) {
  constexpr int64_t whole_register_tiles = 30;
  if (points * inputs * outputs > 2 * cache_floats) return many;
  return whole_register_tiles *
         std::clamp<int64_t>(cache_floats / (points * (inputs + outputs) * whole_register_tiles), 1, 2);
}

/// The tiles of a batch of results, numbered through each image in turn.
struct Tiling {
  /// Tiles that lie side by side.
  struct Run {
    int64_t image, top, left, tiles;
  };

  Tiling(const Shape& results, int64_t kernel_side)
      : kernel(kernel_side),
        side(patch_side + 1 - kernel),
        longest_run((WinogradRun::most_places + 1 - kernel) / side),
        rows(divide_up(results[2], side)),
        columns(divide_up(results[3], side)),
        count(results[0] * rows * columns) {}

  /// Calls `body(run, tile)` for the runs that make up the tiles from `begin` to `end`.
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, Body body) const {
    for (int64_t tile = begin, length = 0; tile < end; tile += length) {
      length = std::min({end - tile, columns - tile % columns, longest_run});
      body(Run{tile / (rows * columns), tile / columns % rows * side, tile % columns * side, length}, tile);
    }
  }

  int64_t kernel, side, longest_run, rows, columns, count;
};

/// For each point, a matrix of tiles by channels. Long strides are kept from being powers of two, which would
/// put all the rows in a few sets of the cache.
struct Spectra {
  Spectra(int64_t tiles, int64_t channels, int workers)
      : row(round_up(channels, vector_slack) + (channels % 128 == 0 ? vector_slack : 0)),
        plane((tiles * row / vector_slack | 1) * vector_slack),
        memory(points * plane, workers) {}

  float* at(int worker, int64_t point, int64_t tile = 0) const {
    return memory.of(worker) + point * plane + tile * row;
  }

  int64_t row, plane;
  Scratch memory;
};

/// Transforms the squares of a batch of images, which are zero past their edges.
class SquareReader {
 public:
  SquareReader(const Tensor& images, const Tiling& tiling, Size2d padding, WinogradStep step, int workers)
      : reader_(images, channels_last()),
        tiling_(tiling),
        channels_(images.size(1)),
        size_(images.size(2), images.size(3)),
        padding_(padding),
        step_(step),
        side_(step == WinogradStep::input ? patch_side : tiling.side),
        line_(round_up(WinogradRun::most_places * channels_, vector_slack) + vector_slack),
        widened_(patch_side * line_, workers) {
    for (int worker = 0; worker < workers; ++worker) widened_.claim(worker);
  }

  /// The tiles from `begin` to `end`, into the layout of `spectra` from `results` on.
  void transform(int64_t begin, int64_t end, int worker, const Spectra& spectra, float* results) const {
    tiling_.for_each_run(begin, end, [&](const Tiling::Run& at, int64_t tile) {
      const int64_t top = at.top - padding_.height, left = at.left - padding_.width;
      const int64_t first = std::max<int64_t>(left, 0);
      const int64_t last = std::min(left + (at.tiles - 1) * tiling_.side + side_, size_.width);
      WinogradRun run{.step = step_,
                      .kernel = tiling_.kernel,
                      .squares = at.tiles,
                      .channels = round_up(channels_, vector_slack),
                      .source_column = channels_,
                      .source_square = tiling_.side * channels_,
                      .advance = tiling_.side,
                      .first = first - left,
                      .end = last - left,
                      .results = results + (tile - begin) * spectra.row,
                      .result_row = patch_side * spectra.plane,
                      .result_column = spectra.plane,
                      .result_square = spectra.row};
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + side_, size_.height); ++y) {
        run.sources[y - top] =
            reader_.read(((at.image * size_.height + y) * size_.width + first) * channels_,
                         (last - first) * channels_, widened_.of(worker) + (y - top) * line_, vector_slack);
      }
      simd().winograd(run);
    });
  }

 private:
  TileReader reader_;
  Tiling tiling_;
  int64_t channels_;
  Size2d size_, padding_;
  WinogradStep step_;
  int64_t side_, line_;
  Scratch widened_;
};

/// For each point, a matrix that is stored in panels of columns, so that a product reads or writes one
/// stretch of memory. The columns are padded to whole vectors.
class Panels {
 public:
  /// As many columns as one pass of simd().multiply keeps in registers.
  static constexpr int64_t full_width = 64;

  Panels(int64_t row_count, int64_t column_count, int copies = 1)
      : rows(row_count),
        columns(column_count),
        count(divide_up(columns, full_width)),
        plane(rows * round_up(columns, vector_slack) + vector_slack),
        memory_(points * plane, copies) {}

  int64_t width(int64_t panel) const {
    return std::min(full_width, round_up(columns, vector_slack) - panel * full_width);
  }
  float* at(int64_t point, int64_t panel, int64_t row = 0, int copy = 0) const {
    return memory_.of(copy) + point * plane + panel * full_width * rows + row * width(panel);
  }

  const int64_t rows, columns, count, plane;

 private:
  Scratch memory_;
};

/// Points `run` at squares whose 36 elements lie `plane` apart.
inline WinogradRun reading_points(WinogradRun run, const float* first, int64_t plane) {
  for (int64_t row = 0; row < patch_side; ++row) run.sources[row] = first + row * patch_side * plane;
  run.source_column = plane;
  return run;
}

}  // namespace mantissa::ops::cpu::winograd
