#pragma once

#include <array>
#include <type_traits>

#include "block_grid.h"
#include "random_values.h"

#include "mantissa/ops/batch.h"
#include "mantissa/ops/convolution.h"
#include "mantissa/ops/dropout.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/normalization.h"
#include "mantissa/ops/pooling.h"
#include "mantissa/ops/quantize.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"
#include "mantissa/ops/update.h"

namespace mantissa::ops {

/// The operands of a formula. Those that it does not take are null.
using Operands = std::array<const Tensor*, 3>;

/// Whether the formula is an exact one and no operand is floating.
bool runs_in_integers(Formula formula, const Operands& operands);

inline Formula formula_of(Activation activation) {
  return activation == Activation::relu ? Formula::relu : Formula::identity;
}

[[noreturn]] void throw_bad_target(int64_t target, int64_t position, int64_t classes);
[[noreturn]] void throw_bad_index(int64_t index, int64_t position, int64_t rows);

inline float floor_of(Activation activation) { return activation == Activation::relu ? 0 : -math::infinity; }

/// A packed tensor to round. What its scaling does not use is undefined.
struct RoundingJob {
  Tensor input;
  RoundingRule rule;
  BlockGrid blocks;
  Tensor amax, block_amax;
  Tensor saturations;
};

/// The grid of f16 or bf16.
const FormatGrid& grid_of(DType dtype);

/// What a device must provide. The public functions of the same names state the contracts; they allocate the
/// results and deal with empty tensors, so a kernel only fills in what it is given.
///
/// The members are references, so a back end that leaves one out does not compile.
struct Backend {
  bool (&has_native_products)(DType dtype);
  bool (&has_native_tf32)();
  /// `result` is one f32 or i64, and `value` points to the same type on the host.
  void (&write_scalar)(const void* value, Tensor& result);
  /// Element i takes block i of the sequence. Integers lie in [0, bound).
  void (&fill_random)(Distribution distribution, const RandomSequence& sequence, uint64_t bound,
                      Tensor& result);
  /// 0, 1, 2, ... into a contiguous i64 vector.
  void (&fill_indices)(Tensor& result);
  void (&map)(Formula formula, const Operands& operands, Tensor& result);
  void (&reduce)(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result);
  void (&block_amax)(const Tensor& packed_input, const BlockGrid& blocks, Tensor& result);
  /// Writes the tensor's scale to `result.scale` if that is defined, and otherwise applies it.
  void (&round_to_format)(const RoundingJob& job, Quantized& result);
  /// Of one dtype, or both of 8 bits, and of rank 3, where an operand's batch may be 1. `result` is
  /// contiguous.
  void (&matmul)(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result);
  void (&conv2d)(const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const Convolution& convolution, Tensor& output);
  /// Fills the gradients that are defined.
  void (&conv2d_backward)(const Tensor& grad, const Tensor& output, const Tensor& input, const Tensor& weight,
                          const Convolution& convolution, ConvolutionGradients& gradients);
  void (&max_pool2d)(const Tensor& input, const Window& window, MaxPooled& result);
  void (&max_pool2d_backward)(const Tensor& grad, const Tensor& winners, const Window& window,
                              Tensor& result);
  void (&avg_pool2d)(const Tensor& input, const Window& window, Tensor& result);
  void (&avg_pool2d_backward)(const Tensor& grad, const Window& window, Tensor& result);
  void (&assemble_batch)(const ImageSource& source, const Tensor& samples, const Augmentation& augmentation,
                         Batch& batch);
  void (&normalize_rows)(const Tensor& input, float epsilon, Normalization& normalization, Tensor& result);
  void (&normalize_columns)(const Tensor& input, const Normalization& normalization, Tensor& result);
  /// For each column, the sum of the passed gradient, and that of its product with the standardized input.
  /// Without `grad`, the standardized input stands in for it.
  void (&normalization_sums)(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                             Tensor& sums);
  void (&normalize_rows_backward)(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                                  Tensor& result);
  /// `corrections` is [2, columns], with NormElement's shifts and then its tilts.
  void (&normalize_columns_backward)(const Tensor& grad, const Tensor& input,
                                     const Normalization& normalization, const Tensor& corrections,
                                     Tensor& result);

  void (&dropout)(const Tensor& input, const Axes& order, const DropoutMask& mask, Tensor& result);
  /// `indices` are contiguous i64, here and below.
  void (&embedding)(const Tensor& table, const Tensor& indices, Tensor& result);
  /// `result` starts as zeros.
  void (&embedding_backward)(const Tensor& grad, const Tensor& indices, int64_t frozen_row, Tensor& result);

  void (&softmax)(SoftmaxKind kind, const Tensor& input, int axis, Tensor& result);
  void (&softmax_backward)(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis,
                           Tensor& result);
  void (&classification_loss)(const Classification& problem, RowLosses& result);
  void (&classification_loss_backward)(const Classification& problem, const Tensor& grad, Tensor& result);
  void (&gradient_norm)(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss,
                        Tensor& result);
  /// With `dither`, a 16-bit weight is rounded stochastically. Each target takes the next blocks of it.
  void (&update_parameters)(const UpdateRule& rule, std::span<UpdateTarget> targets,
                            const StepSignals& signals, const RandomSequence* dither);
  void (&advance_schedule)(const Tensor& factors, Tensor& position, const Tensor& gradient_norm,
                           Tensor& result);
  void (&update_loss_scale)(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale,
                            Tensor& counters);
  int64_t (&futile_skips_so_far)();
};

// clang-format off
#define MANTISSA_BACKEND_MEMBERS(X)                                                                        \
  X(has_native_products) X(has_native_tf32) X(write_scalar) X(fill_random) X(fill_indices) X(map)          \
  X(reduce) X(block_amax) X(round_to_format) X(matmul)                                                     \
  X(conv2d) X(conv2d_backward) X(max_pool2d) X(max_pool2d_backward) X(avg_pool2d) X(avg_pool2d_backward)   \
  X(assemble_batch) X(normalize_rows) X(normalize_columns) X(normalization_sums)                           \
  X(normalize_rows_backward) X(normalize_columns_backward) X(dropout) X(embedding) X(embedding_backward)   \
  X(softmax) X(softmax_backward) X(classification_loss) X(classification_loss_backward)                    \
  X(gradient_norm) X(update_parameters) X(advance_schedule) X(update_loss_scale) X(futile_skips_so_far)
// clang-format on

/// Declares a function with the signature that Backend gives it.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MANTISSA_DECLARE_KERNEL(name) std::remove_reference_t<decltype(Backend::name)> name;

const Backend& backend(Device device);
inline const Backend& backend(const Tensor& tensor) { return backend(tensor.device()); }

/// An operand of a product: rounded to TF32 where that is allowed and the device cannot do it.
Tensor as_factor(const Tensor& operand);

/// Tells take_kernel_note(). `name` must be static.
void note_kernel(std::string_view name, DType operands);

}  // namespace mantissa::ops
