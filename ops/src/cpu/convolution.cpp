#include "cpu/direct_convolution.h"
#include "cpu/kernels.h"
#include "cpu/onednn.h"
#include "cpu/winograd.h"

namespace mantissa::ops::cpu {
namespace {

using onednn::Layout;
using onednn::Primitive;
using Tag = dnnl::memory::format_tag;

/// A convolution whose filters oneDNN lays out as it likes, and the reorder between that layout and ours.
struct Plan {
  Primitive convolution;
  Primitive reorder;
  int64_t filter_bytes;

  bool is_reference() const { return convolution.is_reference(); }
};

/// One convolution in oneDNN's terms. Each pass returns false if there is no fast kernel for operands of
/// `dtype`.
class Problem {
 public:
  Problem(const Tensor& input, const Tensor& weight, const Tensor& output, const Convolution& convolution)
      : input_(input.shape()),
        weight_(weight.shape()),
        output_(output.shape()),
        convolution_(convolution),
        threads_(onednn::threads_for(output.numel() * weight.numel() / weight.size(0))),
        limit_(threads_) {}

  bool forward(DType dtype, const Tensor& input, const Tensor& weight, const Tensor& bias,
               Tensor& output) const {
    const Plan* plan = onednn::find_plan(key(dtype, dtype) << bias.defined(), dtype, [&] {
      const auto description = describe_forward(dtype, bias.defined());
      return plan_for({description, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}},
                      our_filters(dtype), description.weights_desc());
    });
    if (plan == nullptr) return false;
    const Allocation filters(plan->filter_bytes, Device::cpu);
    plan->reorder.run({as_images(weight, dtype).bytes(), filters.data()});
    const Tensor wide_bias = bias.defined() ? packed(bias, {0}, DType::f32) : bias;
    Tensor sums = destination(output, dtype);
    plan->convolution.run({as_images(input, dtype).bytes(), filters.data(),
                           bias.defined() ? wide_bias.bytes() : nullptr, sums.mutable_bytes()});
    if (convolution_.activation == Activation::relu) {
      map_into(Formula::relu, output, sums);
    } else {
      deliver(sums, output);
    }
    note_kernel("oneDNN", dtype);
    return true;
  }

  bool input_gradient(DType dtype, const Tensor& grad, const Tensor& weight, Tensor& result) const {
    const DType sum_dtype = result.dtype() == dtype ? dtype : DType::f32;
    const Plan* plan = onednn::find_plan(key(dtype, sum_dtype), dtype, [&] {
      const auto description = describe_backward<dnnl::convolution_backward_data>(
          dtype, images(input_, sum_dtype), any_filters(dtype), images(output_, dtype));
      return plan_for({description, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}},
                      our_filters(dtype), description.weights_desc());
    });
    if (plan == nullptr) return false;
    const Allocation filters(plan->filter_bytes, Device::cpu);
    plan->reorder.run({as_images(weight, dtype).bytes(), filters.data()});
    Tensor sums = destination(result, sum_dtype);
    plan->convolution.run({as_images(grad, dtype).bytes(), filters.data(), sums.mutable_bytes()});
    deliver(sums, result);
    return true;
  }

  bool weight_gradient(DType dtype, const Tensor& grad, const Tensor& input, Tensor& result) const {
    const Plan* plan = onednn::find_plan(key(dtype, DType::f32), dtype, [&] {
      const auto description = describe_backward<dnnl::convolution_backward_weights>(
          dtype, images(input_, dtype), any_filters(DType::f32), images(output_, dtype));
      return plan_for({description, {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS}},
                      description.diff_weights_desc(), our_filters(DType::f32));
    });
    if (plan == nullptr) return false;
    const Allocation filters(plan->filter_bytes, Device::cpu);
    plan->convolution.run({as_images(grad, dtype).bytes(), as_images(input, dtype).bytes(), filters.data()});
    Tensor sums = destination(result, DType::f32);
    plan->reorder.run({filters.data(), sums.mutable_bytes()});
    deliver(sums, result);
    return true;
  }

 private:
  static Tensor as_images(const Tensor& tensor, DType dtype) {
    return packed(tensor, channels_last(), dtype);
  }
  static Tensor destination(const Tensor& result, DType dtype) {
    return result.dtype() == dtype ? result : Tensor::empty(result.shape(), channels_last(), {dtype});
  }
  static void deliver(const Tensor& sums, Tensor& result) {
    if (!sums.is(result)) copy(sums, result);
  }
  static Plan plan_for(Primitive convolution, const Layout& from, const Layout& to) {
    const auto bytes = static_cast<int64_t>(std::max(from.get_size(), to.get_size()));
    return {std::move(convolution), Primitive::reorder(from, to), bytes};
  }

  static dnnl::memory::dims pair(Size2d size, int64_t less = 0) {
    return {size.height - less, size.width - less};
  }
  static Layout images(const Shape& shape, DType dtype) {
    return {{shape.begin(), shape.end()}, onednn::data_type(dtype), Tag::nhwc};
  }
  Layout filters(DType dtype, Tag single, Tag grouped) const {
    const int64_t groups = convolution_.groups;
    if (groups == 1) return {{weight_.begin(), weight_.end()}, onednn::data_type(dtype), single};
    return {
        {groups, weight_[0] / groups, weight_[1], weight_[2], weight_[3]}, onednn::data_type(dtype), grouped};
  }
  Layout our_filters(DType dtype) const { return filters(dtype, Tag::ohwi, Tag::gohwi); }
  Layout any_filters(DType dtype) const { return filters(dtype, Tag::any, Tag::any); }

  // oneDNN counts dilation from 0.
  dnnl::convolution_forward::primitive_desc describe_forward(DType dtype, bool has_bias) const {
    const Window& window = convolution_.window;
    const Layout bias = has_bias ? Layout({weight_[0]}, onednn::data_type(DType::f32), Tag::a) : Layout();
    return onednn::describe<dnnl::convolution_forward>(
        dnnl::prop_kind::forward_training, dnnl::algorithm::convolution_direct, images(input_, dtype),
        any_filters(dtype), bias, images(output_, dtype), pair(window.stride), pair(window.dilation, 1),
        pair(window.padding), pair(window.padding));
  }

  template <class Kind>
  typename Kind::primitive_desc describe_backward(DType dtype, const Layout& input, const Layout& weight,
                                                  const Layout& output) const {
    const Window& window = convolution_.window;
    return onednn::describe_backward<Kind>(
        describe_forward(dtype, false), dnnl::algorithm::convolution_direct, input, weight, output,
        pair(window.stride), pair(window.dilation, 1), pair(window.padding), pair(window.padding));
  }

  onednn::PlanKey key(DType operands, DType sums) const {
    onednn::PlanKey key;
    key << input_ << weight_ << operands << sums << threads_;
    const Window& window = convolution_.window;
    for (const Size2d size : {window.stride, window.padding, window.dilation})
      key << size.height << size.width;
    return key;
  }

  Shape input_, weight_, output_;
  Convolution convolution_;
  int threads_;
  ThreadLimit limit_;
};

/// Runs `pass` in the operands' own dtype where that is fast, and otherwise on operands widened to f32.
template <class Pass>
void in_best_dtype(DType dtype, Pass pass) {
  if (!has_native_products(dtype) || !pass(dtype)) pass(DType::f32);
}

/// Its products are in f32, as a transformed value does not fit 16 bits, so it must save more than a
/// processor's bf16 instructions would.
bool takes_winograd(const Tensor& input, const Tensor& weight, const Convolution& convolution) {
  static const double bf16_rate = onednn::may_use(dnnl::cpu_isa::avx512_core_amx) ? 8 : 2;
  const bool is_native = input.dtype() == DType::bf16 && has_native_products(DType::bf16);
  return winograd::suits(input.shape(), weight.shape(), convolution, is_native ? bf16_rate : 1.2);
}

}  // namespace

void conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
            Tensor& output) {
  if (direct::suits(input, weight, convolution))
    return direct::forward(input, weight, bias, convolution, output);
  if (takes_winograd(input, weight, convolution)) {
    note_kernel("Winograd", DType::f32);
    return winograd::forward(input, weight, bias, convolution, output);
  }
  const Problem problem(input, weight, output, convolution);
  in_best_dtype(input.dtype(),
                [&](DType dtype) { return problem.forward(dtype, input, weight, bias, output); });
}

void conv2d_backward(const Tensor& grad, const Tensor& output, const Tensor& input, const Tensor& weight,
                     const Convolution& convolution, ConvolutionGradients& gradients) {
  if (direct::suits(input, weight, convolution)) {
    return direct::backward(grad, output, input, weight, convolution, gradients);
  }
  const Problem problem(input, weight, grad, convolution);
  const bool is_winograd = takes_winograd(input, weight, convolution);
  // Prepared once for all three gradients, in the dtype that they will most likely use. Winograd widens as it
  // reads.
  const DType likely =
      is_winograd ? grad.dtype() : (has_native_products(input.dtype()) ? input.dtype() : DType::f32);
  const Tensor masked =
      convolution.activation == Activation::relu ? ops::map(Formula::relu_grad, likely, grad, output) : grad;
  const Tensor sum_grad = packed(masked, channels_last(), likely);
  const Size2d padding = convolution.window.padding;
  if (gradients.input.defined() && is_winograd) {
    winograd::input_gradient(sum_grad, weight, padding, gradients.input);
  } else if (gradients.input.defined()) {
    in_best_dtype(likely, [&](DType dtype) {
      return problem.input_gradient(dtype, sum_grad, weight, gradients.input);
    });
  }
  if (gradients.weight.defined() && is_winograd) {
    winograd::weight_gradient(sum_grad, input, padding, gradients.weight);
  } else if (gradients.weight.defined()) {
    in_best_dtype(likely, [&](DType dtype) {
      return problem.weight_gradient(dtype, sum_grad, input, gradients.weight);
    });
  }
  if (gradients.bias.defined()) {
    Tensor totals = ops::reshape(gradients.bias, {1, -1, 1, 1});
    reduce(Reducer::sum, sum_grad, {0, 2, 3}, totals);
  }
}

}  // namespace mantissa::ops::cpu
