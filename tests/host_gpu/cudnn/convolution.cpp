// cuDNN's functions that need a GPU. The descriptors are the real library's, and so is the output shape that
// every call is held to.

#include <cudnn.h>

#include <array>
#include <cstring>
#include <vector>

#include "host_gpu/machine.h"
#include "host_gpu/numbers.h"

#include "mantissa/ops/runtime.h"

using namespace host_gpu;

namespace {

using Sizes = std::array<int, 4>;
enum class Writes : uint8_t { x, w, y };

constexpr size_t workspace_bytes = 3000;
// These numbers mean the same in all three passes: plain and not repeatable, plain and repeatable, and
// Fourier.
constexpr int racing_algorithm = 0;
constexpr int steady_algorithm = 1;
constexpr int fourier_algorithm = 4;

cudaStream_t handle_stream = nullptr;

void read(cudnnStatus_t status) { require(status == CUDNN_STATUS_SUCCESS, "cuDNN accepts the descriptors"); }
int64_t count(const Sizes& sizes) { return int64_t{sizes[0]} * sizes[1] * sizes[2] * sizes[3]; }
int64_t at(const Sizes& sizes, int64_t n, int64_t c, int64_t h, int64_t w) {
  return ((n * sizes[2] + h) * sizes[3] + w) * sizes[1] + c;
}

Sizes image_sizes(cudnnTensorDescriptor_t images, cudnnDataType_t expected_type) {
  cudnnDataType_t type{};
  Sizes s{};
  Sizes strides{};
  read(cudnnGetTensor4dDescriptor(images, &type, &s[0], &s[1], &s[2], &s[3], &strides[0], &strides[1],
                                  &strides[2], &strides[3]));
  require(type == expected_type, "the three tensors have one type");
  require(strides == Sizes{s[1] * s[2] * s[3], 1, s[1] * s[3], s[1]}, "images are packed channels-last");
  return s;
}

struct Problem {
  Problem(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filters,
          cudnnConvolutionDescriptor_t sliding, cudnnTensorDescriptor_t output) {
    cudnnDataType_t type{};
    cudnnTensorFormat_t format{};
    read(cudnnGetFilter4dDescriptor(filters, &type, &format, &w[0], &w[1], &w[2], &w[3]));
    require(format == CUDNN_TENSOR_NHWC, "filters are channels-last");
    dtype = type == CUDNN_DATA_FLOAT ? DType::f32 : (type == CUDNN_DATA_HALF ? DType::f16 : DType::bf16);
    x = image_sizes(input, type);
    y = image_sizes(output, type);

    cudnnConvolutionMode_t mode{};
    cudnnMathType_t math{};
    read(cudnnGetConvolution2dDescriptor(sliding, &padding[0], &padding[1], &stride[0], &stride[1],
                                         &dilation[0], &dilation[1], &mode, &type));
    read(cudnnGetConvolutionGroupCount(sliding, &groups));
    read(cudnnGetConvolutionMathType(sliding, &math));
    require(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT,
            "filters are not flipped, and sums are fp32");
    tf32 = dtype == DType::f32 && math != CUDNN_FMA_MATH && !is_old();

    Sizes expected{};
    read(cudnnGetConvolution2dForwardOutputDim(sliding, input, filters, &expected[0], &expected[1],
                                               &expected[2], &expected[3]));
    require(y == expected, "the output has the shape that cuDNN gives it");
    require(!is_old() || dtype != DType::bf16, "bf16 needs sm_80");
    const int step = dtype == DType::f32 ? 1 : 8;
    require(groups > 1 || (x[1] % step == 0 && y[1] % step == 0),
            "16-bit channels are padded for the tensor cores");
  }

  /// Calls `visit` with the places in x, w and y of each term.
  template <class Visit>
  void for_each_term(Visit visit) const {
    for (int64_t out = 0; out < count(y); ++out) {
      const int64_t filter = out % y[1];
      const int64_t pixel = out / y[1];
      const int64_t first_channel = filter / (y[1] / groups) * w[1];
      for (int64_t tap = 0; tap < int64_t{w[2]} * w[3]; ++tap) {
        const int64_t row = pixel / y[3] % y[2] * stride[0] - padding[0] + tap / w[3] * dilation[0];
        const int64_t column = pixel % y[3] * stride[1] - padding[1] + tap % w[3] * dilation[1];
        if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
        const int64_t in = at(x, pixel / y[3] / y[2], first_channel, row, column);
        const int64_t weight = at(w, filter, 0, tap / w[3], tap % w[3]);
        for (int64_t channel = 0; channel < w[1]; ++channel)
          visit(std::array{in + channel, weight + channel, out});
      }
    }
  }

  void run(Writes writes, const std::array<const void*, 3>& arrays, float beta) const {
    const auto result = static_cast<size_t>(writes);
    const std::array sizes{count(x), count(w), count(y)};
    std::array<std::vector<double>, 3> values;
    for (size_t i = 0; i < 3; ++i) {
      const Numbers numbers(arrays[i], dtype);
      for (int64_t place = 0; place < sizes[i]; ++place)
        values[i].push_back(i != result ? as_factor(numbers[place], tf32)
                                        : (beta == 0 ? 0 : beta * numbers[place]));
    }
    const size_t first = (result + 1) % 3;
    const size_t second = (result + 2) % 3;
    for_each_term([&](const auto& places) {
      values[result][places[result]] += values[first][places[first]] * values[second][places[second]];
    });
    for (int64_t place = 0; place < sizes[result]; ++place)
      Numbers(arrays[result], dtype).set(place, values[result][place]);
  }

  DType dtype;
  Sizes x{}, w{}, y{};
  std::array<int, 2> padding{}, stride{}, dilation{};
  int groups = 0;
  bool tf32;
};

/// Best first, and each of the first three is a trap.
template <class Performance>
cudnnStatus_t rank(const Problem& problem, int room, int* found, Performance* candidates) {
  require_no_capture("choosing an algorithm");
  require(room >= 4, "there is room for every algorithm");
  if (is_old() && problem.dtype != DType::f32 && problem.groups > 1) return CUDNN_STATUS_NOT_SUPPORTED;
  *found = 0;
  const auto offer = [&](int algorithm, cudnnStatus_t status, cudnnDeterminism_t determinism) {
    candidates[(*found)++] = {.algo = static_cast<decltype(Performance::algo)>(algorithm),
                              .status = status,
                              .determinism = determinism,
                              .mathType = CUDNN_TENSOR_OP_MATH};
  };
  offer(fourier_algorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC);
  offer(3, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC);
  offer(racing_algorithm, CUDNN_STATUS_SUCCESS, CUDNN_NON_DETERMINISTIC);
  offer(steady_algorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t launch(const Problem& problem, Writes writes, const std::array<const void*, 3>& arrays,
                     int algorithm, void* workspace, size_t workspace_size, const void* alpha,
                     const void* beta) {
  require(algorithm == steady_algorithm || (algorithm == racing_algorithm && !mantissa::is_deterministic()),
          "the algorithm is supported, direct, and repeatable if that is asked for");
  require(*static_cast<const float*>(alpha) == 1, "the stand-in knows only an alpha of 1");
  require(workspace_size >= workspace_bytes, "the workspace fits");
  require_on_device(workspace, static_cast<int64_t>(workspace_size), "the workspace");
  const std::array sizes{count(problem.x), count(problem.w), count(problem.y)};
  for (size_t i = 0; i < 3; ++i) {
    require_on_device(arrays[i], sizes[i] * size_of(problem.dtype), "a convolution's tensor");
    require(Numbers(arrays[i], problem.dtype).is_aligned(16),
            "a convolution's tensors are aligned to 16 bytes");
  }
  submit(handle_stream, [=, kept = *static_cast<const float*>(beta)] {
    std::memset(workspace, 0xFF, workspace_size);
    problem.run(writes, arrays, kept);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// bugprone-macro-parentheses)
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  require_no_capture("cudnnCreate");
  *handle = reinterpret_cast<cudnnHandle_t>(&handle_stream);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t stream) {
  handle_stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

// The passes take the same three descriptors, each with its result last.
#define HOST_GPU_PASS(Name, Short, first, second, result)                                                    \
  cudnnStatus_t cudnnGetConvolution##Name##Algorithm_v7(                                                     \
      cudnnHandle_t, Descriptor_##first first, Descriptor_##second second,                                   \
      cudnnConvolutionDescriptor_t sliding, Descriptor_##result result, int room, int* found,                \
      cudnnConvolution##Short##AlgoPerf_t* list) {                                                           \
    return rank(Problem(x, w, sliding, y), room, found, list);                                               \
  }                                                                                                          \
  cudnnStatus_t cudnnFindConvolution##Name##Algorithm(                                                       \
      cudnnHandle_t, Descriptor_##first first, Descriptor_##second second,                                   \
      cudnnConvolutionDescriptor_t sliding, Descriptor_##result result, int room, int* found,                \
      cudnnConvolution##Short##AlgoPerf_t* list) {                                                           \
    require(!mantissa::is_deterministic(), "a repeatable run does not choose by timing");                    \
    return rank(Problem(x, w, sliding, y), room, found, list);                                               \
  }                                                                                                          \
  cudnnStatus_t cudnnGetConvolution##Name##WorkspaceSize(                                                    \
      cudnnHandle_t, Descriptor_##first, Descriptor_##second, cudnnConvolutionDescriptor_t,                  \
      Descriptor_##result, cudnnConvolution##Short##Algo_t, size_t* bytes) {                                 \
    *bytes = workspace_bytes;                                                                                \
    return CUDNN_STATUS_SUCCESS;                                                                             \
  }                                                                                                          \
  cudnnStatus_t cudnnConvolution##Name(                                                                      \
      cudnnHandle_t, const void* alpha, Descriptor_##first first, const void* first##_data,                  \
      Descriptor_##second second, const void* second##_data, cudnnConvolutionDescriptor_t sliding,           \
      cudnnConvolution##Short##Algo_t algorithm, void* workspace, size_t size, const void* beta,             \
      Descriptor_##result result, void* result##_data) {                                                     \
    return launch(Problem(x, w, sliding, y), Writes::result, {x_data, w_data, y_data}, algorithm, workspace, \
                  size, alpha, beta);                                                                        \
  }

using Descriptor_x = cudnnTensorDescriptor_t;
using Descriptor_w = cudnnFilterDescriptor_t;
using Descriptor_y = cudnnTensorDescriptor_t;
HOST_GPU_PASS(Forward, Fwd, x, w, y)
HOST_GPU_PASS(BackwardData, BwdData, w, y, x)
HOST_GPU_PASS(BackwardFilter, BwdFilter, x, y, w)
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// bugprone-macro-parentheses)
