#pragma once

#include <array>

#include "mantissa/core/philox.h"
#include "mantissa/ops/convolution.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/pooling.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"
#include "mantissa/ops/update.h"

namespace mantissa::ops {

/// The operands of a formula. Those that it does not take are null.
using Operands = std::array<const Tensor*, 3>;

enum class Distribution : uint8_t { uniform, normal, integers };

/// What a device must provide. The public functions of the same names state the contracts; they allocate the
/// results and deal with empty tensors, so a kernel only fills in what it is given.
///
/// The members are references, so a back end that leaves one out does not compile.
struct Backend {
  bool (&has_native_products)(DType dtype);
  void (&upload)(const void* host, Tensor& packed_destination);
  /// Element i takes block i of the sequence. Integers lie in [0, bound).
  void (&fill_random)(Distribution distribution, const RandomSequence& sequence, uint64_t bound,
                      Tensor& result);
  void (&map)(Formula formula, const Operands& operands, Tensor& result);
  void (&reduce)(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result);
  /// Of rank 3, where an operand's batch may be 1. `result` is contiguous.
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
  void (&softmax)(SoftmaxKind kind, const Tensor& input, int axis, Tensor& result);
  void (&softmax_backward)(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis,
                           Tensor& result);
  void (&classification_loss)(const Classification& problem, RowLosses& result);
  void (&classification_loss_backward)(const Classification& problem, const Tensor& grad, Tensor& result);
  void (&gradient_norm)(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss,
                        Tensor& result);
  void (&update_parameters)(const UpdateRule& rule, std::span<UpdateTarget> targets,
                            const StepSignals& signals);
  void (&advance_schedule)(const Tensor& factors, Tensor& position, const Tensor& gradient_norm,
                           Tensor& result);
  void (&update_loss_scale)(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale,
                            Tensor& counters);
};

const Backend& backend(Device device);
inline const Backend& backend(const Tensor& tensor) { return backend(tensor.device()); }

/// Tells take_kernel_note(). `name` must be static.
void note_kernel(std::string_view name, DType operands);

}  // namespace mantissa::ops
