#pragma once

#include "functions/families.h"

namespace mantissa::detail {

/// Reports a bad index under the name of `op`, and not that of the op in its body which found it.
Tensor with_index_errors_of(std::string_view op, const std::function<Tensor()>& look_up);

/// composite() with attributes and any number of outputs.
Tensors dispatch_body(const OpDef& def, const Tensors& inputs, std::function<Tensors(Inputs)> body,
                      Attributes attributes = {});

}  // namespace mantissa::detail
