#include "cuda/cudnn/cudnn_convolution.h"

#include <cudnn.h>

#include <array>

#include "cuda/queue.h"
#include "cuda/tensor_cores.h"
#include "cuda/vendor.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

constexpr VendorLibrary cudnn{"libcudnn.so.9", MANTISSA_CUDNN_PATH};

void check(cudnnStatus_t status, const char* function) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(function, " failed: ", MANTISSA_FIND(cudnn, cudnnGetErrorString)(status));
}

/// False for a status that only says that cuDNN cannot do this.
bool is_supported(cudnnStatus_t status, const char* function) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, function);
  return true;
}

cudnnHandle_t cudnn_handle() {
  static auto* const created = [] {
    cudnnHandle_t fresh = nullptr;
    MANTISSA_CALL(cudnn, cudnnCreate, &fresh);
    MANTISSA_CALL(cudnn, cudnnSetStream, fresh, gpu().properties().stream);
    return fresh;
  }();
  return created;
}

cudnnDataType_t cudnn_type_of(DType dtype) {
  if (dtype == DType::f32) return CUDNN_DATA_FLOAT;
  return dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

std::array<int, 4> sizes_of(const Tensor& tensor) {
  if (tensor.numel() > INT32_MAX)
    throw Error("conv2d: cuDNN takes tensors of under 2^31 elements, but got the shape ", tensor.shape(),
                "; use smaller batches");
  std::array<int, 4> sizes{};
  for (int axis = 0; axis < 4; ++axis) sizes[axis] = static_cast<int>(tensor.size(axis));
  return sizes;
}

using Images = Owned<cudnnTensorDescriptor_t, cudnnStatus_t>;
using Filters = Owned<cudnnFilterDescriptor_t, cudnnStatus_t>;
using Sliding = Owned<cudnnConvolutionDescriptor_t, cudnnStatus_t>;

Images describe_images(const Tensor& tensor) {
  cudnnTensorDescriptor_t created = nullptr;
  MANTISSA_CALL(cudnn, cudnnCreateTensorDescriptor, &created);
  Images images(created, MANTISSA_FIND(cudnn, cudnnDestroyTensorDescriptor));
  const auto [n, c, h, w] = sizes_of(tensor);
  MANTISSA_CALL(cudnn, cudnnSetTensor4dDescriptor, created, CUDNN_TENSOR_NHWC, cudnn_type_of(tensor.dtype()),
                n, c, h, w);
  return images;
}

Filters describe_filters(const Tensor& tensor) {
  cudnnFilterDescriptor_t created = nullptr;
  MANTISSA_CALL(cudnn, cudnnCreateFilterDescriptor, &created);
  Filters filters(created, MANTISSA_FIND(cudnn, cudnnDestroyFilterDescriptor));
  const auto [k, c, h, w] = sizes_of(tensor);
  MANTISSA_CALL(cudnn, cudnnSetFilter4dDescriptor, created, cudnn_type_of(tensor.dtype()), CUDNN_TENSOR_NHWC,
                k, c, h, w);
  return filters;
}

Sliding describe_sliding(const Convolution& convolution) {
  cudnnConvolutionDescriptor_t created = nullptr;
  MANTISSA_CALL(cudnn, cudnnCreateConvolutionDescriptor, &created);
  Sliding sliding(created, MANTISSA_FIND(cudnn, cudnnDestroyConvolutionDescriptor));
  const auto& [kernel, stride, padding, dilation] = convolution.window;
  const auto narrow = [](int64_t checked) { return static_cast<int>(checked); };
  MANTISSA_CALL(cudnn, cudnnSetConvolution2dDescriptor, created, narrow(padding.height),
                narrow(padding.width), narrow(stride.height), narrow(stride.width), narrow(dilation.height),
                narrow(dilation.width), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  MANTISSA_CALL(cudnn, cudnnSetConvolutionGroupCount, created, narrow(convolution.groups));
  return sliding;
}

/// The Fourier and Winograd algorithms lose precision in their transforms, so only these sum plain products.
bool is_direct(cudnnConvolutionFwdAlgo_t algorithm) { return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT; }
bool is_direct(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool is_direct(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 || algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

class ConvolutionPlan {
 public:
  ConvolutionPlan(Pass pass, const ConvolutionTensors& tensors, const Convolution& convolution)
      : x_(describe_images(tensors.input)),
        w_(describe_filters(tensors.weight)),
        y_(describe_images(tensors.output)),
        sliding_(describe_sliding(convolution)),
        pass_(pass),
        is_strict_(tensors.input.dtype() == DType::f32 && !uses_tf32(DType::f32)) {
    // cuDNN's default would quietly use TF32 for fp32.
    set_math(is_strict_ ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
    choose_algorithm();
  }

  bool is_usable() const { return algorithm_ >= 0; }
  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }

  void run(void* x, void* w, void* y, void* workspace, float beta) const {
    constexpr float one = 1;
    switch (pass_) {
      case Pass::output:
        return MANTISSA_CALL(cudnn, cudnnConvolutionForward, cudnn_handle(), &one, x_.get(), x, w_.get(), w,
                             sliding_.get(), static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                             workspace_bytes_, &beta, y_.get(), y);
      case Pass::input_gradient:
        return MANTISSA_CALL(cudnn, cudnnConvolutionBackwardData, cudnn_handle(), &one, w_.get(), w, y_.get(),
                             y, sliding_.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                             workspace, workspace_bytes_, &beta, x_.get(), x);
      case Pass::weight_gradient:
        return MANTISSA_CALL(cudnn, cudnnConvolutionBackwardFilter, cudnn_handle(), &one, x_.get(), x,
                             y_.get(), y, sliding_.get(),
                             static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), workspace,
                             workspace_bytes_, &beta, w_.get(), w);
    }
  }

 private:
  void set_math(cudnnMathType_t math) {
    MANTISSA_CALL(cudnn, cudnnSetConvolutionMathType, sliding_.get(), math);
  }

  /// Timing finds the fastest algorithm, but not the same one in every run. The heuristics do.
  void choose_algorithm() {
#define MANTISSA_CHOOSE(Name, Performance, first, second, result)                                        \
  choose<Performance>(is_deterministic() ? MANTISSA_FIND(cudnn, cudnnGetConvolution##Name##Algorithm_v7) \
                                         : MANTISSA_FIND(cudnn, cudnnFindConvolution##Name##Algorithm),  \
                      MANTISSA_FIND(cudnn, cudnnGetConvolution##Name##WorkspaceSize), (first).get(),     \
                      (second).get(), (result).get())
    switch (pass_) {
      case Pass::output:
        return MANTISSA_CHOOSE(Forward, cudnnConvolutionFwdAlgoPerf_t, x_, w_, y_);
      case Pass::input_gradient:
        return MANTISSA_CHOOSE(BackwardData, cudnnConvolutionBwdDataAlgoPerf_t, w_, y_, x_);
      case Pass::weight_gradient:
        return MANTISSA_CHOOSE(BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t, x_, y_, w_);
    }
#undef MANTISSA_CHOOSE
  }

  template <class Performance>
  void choose(auto rank, auto measure_workspace, auto first, auto second, auto result) {
    // Each algorithm may be listed with tensor cores and without.
    std::array<Performance, size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> candidates{};
    int count = 0;
    if (!is_supported(rank(cudnn_handle(), first, second, sliding_.get(), result,
                           static_cast<int>(candidates.size()), &count, candidates.data()),
                      "ranking cuDNN's algorithms"))
      return;
    for (const Performance& candidate : std::span(candidates).first(count)) {
      if (candidate.status != CUDNN_STATUS_SUCCESS || !is_direct(candidate.algo)) continue;
      if (is_deterministic() && candidate.determinism != CUDNN_DETERMINISTIC) continue;
      if (!is_strict_) set_math(candidate.mathType);
      if (!is_supported(measure_workspace(cudnn_handle(), first, second, sliding_.get(), result,
                                          candidate.algo, &workspace_bytes_),
                        "sizing cuDNN's workspace"))
        continue;
      algorithm_ = candidate.algo;
      return;
    }
  }

  Images x_;
  Filters w_;
  Images y_;
  Sliding sliding_;
  Pass pass_;
  bool is_strict_;
  int algorithm_ = -1;
  size_t workspace_bytes_ = 0;
};

struct Convolve {
  const ConvolutionPlan* plan;
  void *x, *w, *y, *workspace;
  Word<float> beta;

  void run(GpuStream /*the handle's*/) const { plan->run(x, w, y, workspace, beta); }
};

PlanKey key_of(Pass pass, const ConvolutionTensors& tensors, const Convolution& convolution) {
  const DType dtype = tensors.input.dtype();
  PlanKey key{static_cast<int64_t>(pass), static_cast<int64_t>(dtype), uses_tf32(dtype), is_deterministic()};
  for (const Tensor* tensor : {&tensors.input, &tensors.weight})
    key.insert(key.end(), tensor->shape().begin(), tensor->shape().end());
  for (const Size2d size :
       {convolution.window.stride, convolution.window.padding, convolution.window.dilation})
    key.insert(key.end(), {size.height, size.width});
  return key;
}

}  // namespace

bool try_cudnn(Pass pass, ConvolutionTensors& tensors, const Convolution& convolution, bool accumulate) {
  const std::lock_guard lock(gpu().mutex);
  const ConvolutionPlan& plan = PlanCache<ConvolutionPlan>::instance().find(
      key_of(pass, tensors, convolution), pass, tensors, convolution);
  if (!plan.is_usable()) return false;
  const Allocation workspace(plan.workspace_bytes(), Device::cuda);
  const auto address = [&](Tensor& tensor, Pass writes_it) {
    return pass == writes_it ? mutable_address_of(tensor) : const_cast<void*>(address_of(tensor));
  };
  enqueue(Convolve{&plan, address(tensors.input, Pass::input_gradient),
                   address(tensors.weight, Pass::weight_gradient), address(tensors.output, Pass::output),
                   workspace.data(), accumulate ? 1.0F : 0.0F});
  return true;
}

}  // namespace mantissa::ops::cuda
