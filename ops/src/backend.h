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

/// For the kernels that can apply only a ReLU.
void refuse_gelu(std::string_view op, Activation activation);

inline Formula formula_of(Activation activation) {
  return activation == Activation::relu ? Formula::relu : Formula::identity;
}

[[noreturn]] void throw_bad_target(int64_t target, int64_t position, int64_t classes);
[[noreturn]] void throw_bad_index(int64_t index, int64_t position, int64_t rows);

inline float floor_of(Activation activation) {
  return activation == Activation::relu ? 0 : math::not_a_number;
}

/// A packed tensor to round. What its scaling does not use is undefined.
struct RoundingJob {
  Tensor input;
  RoundingRule rule;
  BlockGrid blocks;
  Tensor amax, block_amax;
  Tensor saturations;
  bool is_to_result_dtype =
      false;  ///< Whether the format is that of the 8-bit dtype that is to hold the result.
};

/// The grid of f16 or bf16.
const FormatGrid& grid_of(DType dtype);

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef MANTISSA_HAS_CUDA
#define MANTISSA_CUDA_KERNEL(name) cuda::name
#else
#define MANTISSA_CUDA_KERNEL(name) cpu::name  // No tensor can be on a GPU.
#endif

/// Declares cpu::name and cuda::name, which must both exist for the library to link, and name_kernel(device),
/// which chooses between them. The public function of the same name states the contract, allocates the results
/// and deals with empty tensors, so a kernel only fills in what it is given.
#define MANTISSA_KERNEL(name, ...)                                         \
  namespace cpu { std::type_identity_t<__VA_ARGS__> name; }                \
  namespace cuda { std::type_identity_t<__VA_ARGS__> name; }               \
  static auto* name##_kernel(Device device) {                              \
    return device == Device::cpu ? cpu::name : MANTISSA_CUDA_KERNEL(name); \
  }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

/// An operand of a product: rounded to TF32 where that is allowed and the device cannot do it.
Tensor as_factor(const Tensor& operand);

/// Tells take_kernel_note(). `name` must be static.
void note_kernel(std::string_view name, DType operands);

}  // namespace mantissa::ops
