#include "backend.h"

#include <utility>

#include "cpu/kernels.h"

#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace ops {
namespace {

thread_local KernelNote last_kernel;

constexpr Backend cpu_backend{
    .has_native_products = cpu::has_native_products,
    .upload = cpu::upload,
    .fill_random = cpu::fill_random,
    .map = cpu::map,
    .reduce = cpu::reduce,
    .matmul = cpu::matmul,
    .conv2d = cpu::conv2d,
    .conv2d_backward = cpu::conv2d_backward,
    .max_pool2d = cpu::max_pool2d,
    .max_pool2d_backward = cpu::max_pool2d_backward,
    .avg_pool2d = cpu::avg_pool2d,
    .avg_pool2d_backward = cpu::avg_pool2d_backward,
    .softmax = cpu::softmax,
    .softmax_backward = cpu::softmax_backward,
    .classification_loss = cpu::classification_loss,
    .classification_loss_backward = cpu::classification_loss_backward,
    .gradient_norm = cpu::gradient_norm,
    .update_parameters = cpu::update_parameters,
    .advance_schedule = cpu::advance_schedule,
    .update_loss_scale = cpu::update_loss_scale,
};

}  // namespace

const Backend& backend(Device device) {
  require_available(device);
  return cpu_backend;
}

void note_kernel(std::string_view name, DType operands) { last_kernel = {name, operands}; }

KernelNote take_kernel_note() { return std::exchange(last_kernel, {}); }

}  // namespace ops

bool has_native_products(Device device, DType dtype) {
  return ops::backend(device).has_native_products(dtype);
}

}  // namespace mantissa
