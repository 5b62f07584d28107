#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "support/array.h"

#include "mantissa/autograd/functions.h"

// One table describes every op. The checks run each case for values and gradients in every dtype and
// layout, and for second and third derivatives.

namespace mantissa::test {

enum class Values : uint8_t {
  any,  ///< Never zero.
  positive,
  distinct,  ///< Neighbours differ, so that a maximum has no ties.
  coarse,    ///< -1, 0 and 1, so that comparisons meet ties.
  constant,  ///< Positive, and without a gradient.
  mask,      ///< Booleans.
  labels,    ///< i64 from 0 to 3.
};

struct Input {
  Shape shape;
  Values values = Values::any;
};

/// The output's dtype, given the operands'.
enum class Result : uint8_t {
  same,
  floating,       ///< The same, but f32 for integers.
  floating_only,  ///< The same, and integers are refused.
  summed,         ///< The same, but i64 for integers.
  boolean,
  index,
  f32,
  f32_only,  ///< And integers are refused.
};

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<Array>;

struct Case {
  std::string op;
  std::vector<Input> inputs;
  Result result;
  std::function<Tensor(const Tensors&)> run;
  std::function<Array(const Arrays&)> reference;
  /// How often a value is rounded to 16 bits inside the op, as between two products.
  int inner_roundings = 0;
};

struct Refusal {
  std::function<void()> call;
  std::string message;
};

struct Table {
  std::vector<Case> cases;
  std::vector<Refusal> refusals;
};

void add_elementwise_cases(Table& table);
void add_reduction_cases(Table& table);
void add_shape_cases(Table& table);
void add_indexing_cases(Table& table);
void add_rearranging_cases(Table& table);
void add_resampling_cases(Table& table);
void add_recurrent_cases(Table& table);
void add_einsum_cases(Table& table);
void add_product_cases(Table& table);
void add_image_cases(Table& table);
void add_loss_cases(Table& table);
void add_quantize_cases(Table& table);
void add_norm_cases(Table& table);
void add_sequence_cases(Table& table);

/// The kink is just above zero, so that a finite difference at exactly zero gives the slope 0.
inline double activated(Activation activation, double x) {
  if (activation == Activation::gelu) return x * std::erfc(-x / std::sqrt(2.0)) / 2;
  return activation == Activation::relu && x < 1e-5 ? 0 : x;
}

}  // namespace mantissa::test
