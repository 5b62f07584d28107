#pragma once

#include "tape/recording.h"

#include "mantissa/autograd/composite.h"

namespace mantissa::detail {

struct ForwardResult {
  Tensors cast_inputs;  ///< Empty if none needed a cast.
  Tensor output;
  Tensors more_outputs;
};

/// Casts the inputs, runs the op, and rounds around it as a recipe says. The context must be bare. Each
/// output is a handle of its own.
ForwardResult run_forward(Op& op, Inputs inputs, DType dtype, const Rounder& rounder, Entry* entry);

/// Runs a composite's body as ordinary ops, from inputs as they were before any cast.
Tensors inline_body(Composite& op, Inputs inputs, DType dtype);

inline bool is_literal(const Tensor& tensor) { return tensor.state().lineage.is_literal; }

}  // namespace mantissa::detail
