#include "mantissa/ops/cells.h"

#include "backend.h"
#include "cell_element.h"

namespace mantissa::ops {

/// The arrays are on the kernel's device, and say which pass it is.
MANTISSA_KERNEL(step_cells, void(const CellArrays& arrays))

namespace {

const float* readable(const Tensor& tensor) { return tensor.data_on<float>(tensor.device()); }
float* writable(Tensor tensor) { return tensor.mutable_data_on<float>(tensor.device()); }

CellArrays arrays_of(const CellStep& step) {
  return {.rows = step.hidden.size(0),
          .width = step.hidden.size(1),
          .gate_width = gate_count(step.cell) * step.hidden.size(1),
          .time = step.time,
          .lengths = step.lengths.defined() ? step.lengths.data_on<int64_t>(step.hidden.device()) : nullptr,
          .last_hidden = readable(step.last_hidden),
          .last_memory = readable(step.last_memory)};
}

}  // namespace

void cell_forward(const CellStep& step, const Tensor& product) {
  if (step.hidden.numel() == 0) return;
  CellArrays arrays = arrays_of(step);
  arrays.product = readable(product);
  arrays.gates = writable(step.gates);
  arrays.hidden = writable(step.hidden);
  arrays.memory = writable(step.memory);
  step_cells_kernel(product.device())(arrays);
}

void cell_backward(const CellStep& step, const CellGradients& gradients) {
  if (step.hidden.numel() == 0) return;
  CellArrays arrays = arrays_of(step);
  // This pass only reads them, so they must not count as written.
  arrays.gates = const_cast<float*>(readable(step.gates));
  arrays.memory = const_cast<float*>(readable(step.memory));
  arrays.output_grad = readable(gradients.output);
  arrays.product_grad = readable(gradients.through_product);
  arrays.hidden_grad = writable(gradients.hidden);
  arrays.memory_grad = writable(gradients.memory);
  arrays.input_product_grad = writable(gradients.input_product);
  arrays.hidden_product_grad = writable(gradients.hidden_product);
  step_cells_kernel(step.hidden.device())(arrays);
}

}  // namespace mantissa::ops
