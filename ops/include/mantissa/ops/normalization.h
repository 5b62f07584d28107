#pragma once

#include <optional>

#include "mantissa/ops/matmul.h"

// Layer norm, RMS norm and batch norm, on a floating matrix. Results are row-major.

namespace mantissa::ops {

/// y = activation((x - mean) * inverse_deviation * gain + bias). All four are contiguous f32 vectors. The
/// gain and the bias have one value for each column.
struct Normalization {
  Tensor mean, inverse_deviation;
  Tensor gain, bias;
  Activation activation = Activation::none;  ///< Only columns take GELU.
  bool by_rows = false;                      ///< Whether each row has its statistics, or each column.
  bool is_centred = true;  ///< Only rows may not be, as in RMS norm. Their means then count as 0.
};

/// Measures each row, and leaves its statistics in `normalization`.
Tensor normalize_rows(const Tensor& input, float epsilon, Normalization& normalization);

struct Moments {
  Tensor mean;
  Tensor variance;  ///< Without Bessel's correction.
};

struct RunningMoments {
  Moments moments;  ///< Each is f32, or undefined. This variance has Bessel's correction.
  float momentum = 0;
};

/// Moves them towards those of a batch of `rows`, where those are finite.
void update_running_moments(const RunningMoments& running, const Moments& batch, int64_t rows);

/// Measures each column, leaves its statistics in `normalization`, and updates the running ones.
void measure_columns(const Tensor& input, float epsilon, const RunningMoments& running,
                     Normalization& normalization);
Tensor normalize_columns(const Tensor& input, const Normalization& normalization);

struct NormGradients {
  Tensor input, gain, bias;
};

/// `measured` says whether the statistics are those of `input` itself, as a row's always are. Without
/// `input_dtype`, that gradient is left out.
NormGradients normalize_backward(const Tensor& output_grad, const Tensor& input, const Normalization& forward,
                                 bool measured, std::optional<DType> input_dtype);

}  // namespace mantissa::ops
