#pragma once

#include "cpu/tiles.h"

#include "mantissa/ops/matmul.h"

namespace mantissa::ops::cpu {

/// Applies a product's epilogue to its f32 sums, and rounds them once into a contiguous result of rank 3.
class Finisher {
 public:
  Finisher(const Epilogue& epilogue, Tensor& result)
      : columns_(result.size(2)),
        relu_(epilogue.activation == Activation::relu),
        adds_(relu_ || epilogue.bias.defined()),
        scales_{value_of(epilogue.left_scale), value_of(epilogue.right_scale)},
        bias_(columns_),
        writer_(result, {0, 1, 2}) {
    bias_.claim();
    if (epilogue.bias.defined()) TileReader(epilogue.bias, {0}).copy(0, columns_, bias_.of(0));
  }

  /// The result, if it is f32 and so can hold the sums. Otherwise null.
  float* floats() const { return writer_.target<float>(0, nullptr); }

  /// `sums`, which it changes, are part of one row, or else whole rows.
  void finish(float* sums, int64_t row, int64_t first_column, int64_t columns, int64_t rows = 1) const {
    for (const float scale : scales_) {
      if (scale != 1) simd().shift_and_scale(sums, 0, scale, sums, rows * columns);
    }
    if (adds_) simd().add_bias(sums, rows, columns, bias_.of(0) + first_column, relu_);
    writer_.write(row * columns_ + first_column, rows * columns, sums);
  }

 private:
  static float value_of(const Tensor& scale) { return scale.defined() ? scale.item() : 1; }

  int64_t columns_;
  bool relu_, adds_;
  std::array<float, 2> scales_;
  Scratch bias_;
  TileWriter writer_;
};

}  // namespace mantissa::ops::cpu
