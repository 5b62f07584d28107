#pragma once

#include "tape/recording.h"

#include "mantissa/autograd/composite.h"

namespace mantissa::detail {

struct ForwardResult {
  Tensors cast_inputs;  ///< Empty if none needed a cast.
  Tensor output;
  Tensors more_outputs;

  Tensors all_outputs() && {
    more_outputs.insert(more_outputs.begin(), std::move(output));
    return std::move(more_outputs);
  }
};

/// Casts the inputs, runs the op, and rounds around it as a recipe says. The context must be bare. Each
/// output is a handle of its own.
ForwardResult run_forward(Op& op, Inputs inputs, DType dtype, const Rounder& rounder, Entry* entry);

/// Runs a composite's body as ordinary ops, from inputs as they were before any cast.
Tensors inline_body(Composite& op, Inputs inputs, DType dtype);

inline bool is_literal(const Tensor& tensor) { return tensor.state().lineage.is_literal; }

/// Indices and masks are never cast. Nor are literals, so 1e-8 does not become zero beside an f16 tensor.
inline bool may_be_cast(const OpDef& op, Inputs inputs, size_t index) {
  return inputs[index].defined() && op.role(index) != Role::index && !is_literal(inputs[index]);
}

}  // namespace mantissa::detail
