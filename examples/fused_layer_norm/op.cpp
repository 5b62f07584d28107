#include "op.h"

#include "kernels.h"

namespace example {
namespace {

using namespace mantissa;

// The op's whole policy: autocast runs it in f32 unless it is allowed, and its gain and bias are always f32.
const OpDef& definition =
    register_op({"fused_layer_norm", PrecisionClass::fp32, {Role::activation, Role::state, Role::state}});

template <class Kernel>
void run(const Kernel& kernel, int64_t count, Device device) {
  if (device == Device::cpu) {
    for (int64_t i = 0; i < count; ++i) kernel(i);
    return;
  }
#ifdef WITH_CUDA
  enqueue_on_gpu(Launch<Kernel>{kernel, count});
#else
  throw Error("fused_layer_norm: this build has no kernel for ", device);
#endif
}

/// Calls `work` with a value of the C++ type of a floating tensor's elements.
void with_element_type(const Tensor& tensor, const auto& work) {
  if (tensor.dtype() == DType::f32) work(float());
  if (tensor.dtype() == DType::bf16) work(BFloat16());
  if (tensor.dtype() == DType::f16) work(Float16());
}

class FusedLayerNormOp final : public Op {
 public:
  explicit FusedLayerNormOp(double eps) : Op(definition), eps_(eps) {}

  void validate(Inputs inputs) override {
    const Shape& x = inputs[0].shape();
    if (x.empty() || inputs[1].shape() != Shape{x.back()} || inputs[2].shape() != Shape{x.back()}) {
      throw Error(name(), ": needs [..., width], [width] and [width], but got ", x, ", ", inputs[1].shape(),
                  " and ", inputs[2].shape());
    }
    width_ = x.back();
    rows_ = element_count(x.slice(0, x.size() - 1));
  }

  Tensor forward(Forward& call) override {
    const Tensor x = contiguous(call.input(0));
    const Tensor gain = contiguous(call.input(1));
    const Tensor bias = contiguous(call.input(2));
    const Device device = x.device();
    Tensor moments = Tensor::empty({rows_, 2}, {DType::f32, device});
    Tensor output = Tensor::empty(x.shape(), x.options());
    with_element_type(x, [&]<class T>(T) {
      run(NormalizeRow<T>{rows_of<T>(x, gain, moments), bias.data_on<float>(device),
                          moments.mutable_data_on<float>(device), output.mutable_data_on<T>(device), eps_},
          rows_, device);
    });
    call.save({x, gain, moments});
    return output;
  }

  void backward(Backward& call) override {
    const Tensor& x = call.saved(0);
    const Tensor grad = contiguous(call.grad());
    const Device device = x.device();
    Tensor x_grad = Tensor::empty(x.shape(), x.options());
    Tensor state_grad = Tensor::empty({2, width_}, {DType::f32, device});
    with_element_type(x, [&]<class T>(T) {
      const Rows<T> rows = rows_of<T>(x, call.saved(1), call.saved(2));
      const T* incoming = grad.data_on<T>(device);
      if (call.needs_grad(0))
        run(RowGradient<T>{rows, incoming, x_grad.mutable_data_on<T>(device)}, rows_, device);
      if (call.needs_grad(1) || call.needs_grad(2))
        run(ColumnGradient<T>{rows, incoming, state_grad.mutable_data_on<float>(device)}, width_, device);
    });
    if (call.needs_grad(0)) call.set_grad(0, x_grad);
    if (call.needs_grad(1)) call.set_grad(1, select(state_grad, 0, 0));
    if (call.needs_grad(2)) call.set_grad(2, select(state_grad, 0, 1));
  }

 private:
  template <class T>
  Rows<T> rows_of(const Tensor& x, const Tensor& gain, const Tensor& moments) const {
    const Device device = x.device();
    return {rows_, width_, x.data_on<T>(device), gain.data_on<float>(device), moments.data_on<float>(device)};
  }

  double eps_;
  int64_t rows_ = 0, width_ = 0;
};

}  // namespace

Tensor fused_layer_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, double eps) {
  return dispatch(std::make_unique<FusedLayerNormOp>(eps), {x, gain, bias});
}

}  // namespace example
