#pragma once

#include <cmath>

#include "mantissa/core/dtype.h"
#include "mantissa/core/gpu_command.h"

// The arithmetic, written once for the CPU and the GPU. T is float, BFloat16 or Float16, and sums are float.

namespace example {

/// What every kernel reads. Matrices are row-major.
template <class T>
struct Rows {
  int64_t count, width;
  const T* x;
  const float* gain;
  const float* moments;  ///< For each row, its mean and one over its deviation.

  MANTISSA_PORTABLE float at(const T* matrix, int64_t row, int64_t column) const {
    return mantissa::convert<float>(matrix[row * width + column]);
  }
  MANTISSA_PORTABLE void store(T* matrix, int64_t row, int64_t column, float value) const {
    matrix[row * width + column] = mantissa::convert<T>(value);
  }
  MANTISSA_PORTABLE float standardized(int64_t row, int64_t column) const {
    return (at(x, row, column) - moments[2 * row]) * moments[2 * row + 1];
  }
};

template <class T>
struct NormalizeRow {
  Rows<T> rows;
  const float* bias;
  float* moments;
  T* output;
  double eps;  // A float would leave padding, and a graph compares a command's bytes.

  MANTISSA_PORTABLE void operator()(int64_t row) const {
    const auto width = static_cast<float>(rows.width);
    float mean = 0;
    for (int64_t i = 0; i < rows.width; ++i) mean += rows.at(rows.x, row, i);
    mean /= width;
    float squares = 0;
    for (int64_t i = 0; i < rows.width; ++i) {
      const float centred = rows.at(rows.x, row, i) - mean;
      squares += centred * centred;
    }
    moments[2 * row] = mean;
    moments[2 * row + 1] = 1 / sqrtf(squares / width + static_cast<float>(eps));
    for (int64_t i = 0; i < rows.width; ++i)
      rows.store(output, row, i, rows.standardized(row, i) * rows.gain[i] + bias[i]);
  }
};

/// With g = grad * gain and z the standardized row, this is (g - mean(g) - z mean(g z)) / deviation.
template <class T>
struct RowGradient {
  Rows<T> rows;
  const T* grad;
  T* x_grad;

  MANTISSA_PORTABLE void operator()(int64_t row) const {
    float shift = 0;
    float tilt = 0;
    for (int64_t i = 0; i < rows.width; ++i) {
      const float share = rows.at(grad, row, i) * rows.gain[i] / static_cast<float>(rows.width);
      shift += share;
      tilt += share * rows.standardized(row, i);
    }
    for (int64_t i = 0; i < rows.width; ++i) {
      const float g = rows.at(grad, row, i) * rows.gain[i];
      rows.store(x_grad, row, i, (g - shift - rows.standardized(row, i) * tilt) * rows.moments[2 * row + 1]);
    }
  }
};

template <class T>
struct ColumnGradient {
  Rows<T> rows;
  const T* grad;
  float* state_grad;  ///< The gradient of the gain, and then that of the bias.

  MANTISSA_PORTABLE void operator()(int64_t column) const {
    float of_gain = 0;
    float of_bias = 0;
    for (int64_t row = 0; row < rows.count; ++row) {
      of_gain += rows.at(grad, row, column) * rows.standardized(row, column);
      of_bias += rows.at(grad, row, column);
    }
    state_grad[column] = of_gain;
    state_grad[rows.width + column] = of_bias;
  }
};

/// A command for enqueue_on_gpu(): kernel(i) for each i below `count`. launch.cu defines run().
template <class Kernel>
struct Launch {
  Kernel kernel;
  int64_t count;

  void run(mantissa::GpuStream stream) const;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXAMPLE_INSTANTIATE_LAUNCHES(T)    \
  template struct Launch<NormalizeRow<T>>; \
  template struct Launch<RowGradient<T>>;  \
  template struct Launch<ColumnGradient<T>>;
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace example
