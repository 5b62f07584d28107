// The library describes its graphs and filters the engines as it would on a GPU, and the real cuDNN answers
// for an H100. No engine runs.

#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "host_gpu/cudnn/real_engines.h"
#include "host_gpu/ledger.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;
using host_gpu::cudnn::real_engines;
using host_gpu::cudnn::Request;

namespace {

constexpr const char* h100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "multiProcessorCount": 132,
  "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32,
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85520809984, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "supportCoopLaunch": 1, "pciDeviceId": 0,
  "isTccDriver": 0, "cudaDeviceId": 0})";

const std::vector<std::string> precisions{"fp32", "tf32", "fp16", "bf16", "fp8"};

bool has_note(const Request& request, cudnnBackendNumericalNote_t note) {
  return request.launched && std::ranges::count(*request.launched, note) > 0;
}

void check_engine(const Request& request, bool allows_tf32) {
  const auto& operands = request.graph->operations.front().operands;
  const auto& first = operands.front();
  const DType dtype = request.graph->operand_dtype();
  INFO(request.graph->name(), " in ", to_string(dtype), " of ",
       Shape{first.sizes[0], first.sizes[1], first.sizes[2], first.sizes[3]});
  CHECK(request.launched.has_value());
  const bool may_use_tensor_cores = dtype != DType::f32 || allows_tf32;
  // For batches of four, as LeNet's are, the heuristics sometimes prefer an engine without them.
  const bool is_tiny = std::min(first.sizes[0], operands.back().sizes[0]) <= 4;
  if (!may_use_tensor_cores || !is_tiny)
    CHECK(has_note(request, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) == may_use_tensor_cores);
  for (const auto note :
       {CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
        CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION})
    CHECK(!has_note(request, note));
  CHECK(!(is_deterministic() && has_note(request, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)));
}

/// Checks the engine of each new graph in both passes through `loss`, and counts cuDNN's launches by name.
std::map<std::string, int> launches_in(const std::string& precision, const std::function<Tensor()>& loss) {
  if (!real_engines()) {
    // cuDNN compiles kernels only if it finds a driver's library, for which the toolkit's stub will do.
    REQUIRE(dlopen(DRIVER_LIBRARY, RTLD_LAZY) != nullptr);
    real_engines() = {h100};
  }
  real_engines()->requests.clear();
  // The first step also holds the trials.
  for (int step = 0; step < 2; ++step) {
    host_gpu::ledger().clear();
    Tape tape;
    tape.backward([&] {
      const amp::Autocast autocast(Policy::named(precision));
      return loss();
    }());
  }
  for (const Request& request : real_engines()->requests) check_engine(request, precision == "tf32");
  std::map<std::string, int> counts;
  for (const host_gpu::Launch& launch : host_gpu::ledger()) ++counts[launch.name];
  return counts;
}

/// Views of one projection, as GPT-2 has them.
Tensor gpt2_attention(const Parameter& projected, const AttentionOptions& options) {
  const auto heads = [&](int64_t part) {
    return transpose(reshape(slice(projected, 2, part * 768, (part + 1) * 768), {8, 1024, 12, 64}), 1, 2);
  };
  return mean(attention(heads(0), heads(1), heads(2), options));
}

}  // namespace

TEST_CASE("every convolution of the models has an engine in each pass, with its bias fused") {
  for (const models::CatalogEntry& entry : models::catalog()) {
    const models::ImageProblem& problem = entry.default_problem;
    const auto model = entry.make(problem);
    model->set_device(Device::cuda);
    const Shape shape{entry.hyperparameters.batch_size, problem.channels, problem.size.height,
                      problem.size.width};
    const Parameter images(Tensor::empty(shape, channels_last(), {DType::f32, Device::cuda}));
    const auto is_filters = [](const Parameter& parameter) { return parameter.rank() == 4; };
    const auto layers = std::ranges::count_if(model->parameters(), is_filters);
    const auto trained_layers = std::ranges::count_if(model->parameters(), [&](const Parameter& parameter) {
      return is_filters(parameter) && parameter.requires_grad();
    });
    for (const std::string& precision : precisions) {
      INFO(entry.name, " in ", precision);
      auto counts = launches_in(precision, [&] { return mean((*model)(images)); });
      CHECK(counts["cuDNN convolution"] + counts["cuDNN convolution with bias"] == layers);
      CHECK(counts["cuDNN convolution's input gradient"] == layers);
      CHECK(counts["cuDNN convolution's weight gradient"] == trained_layers);
    }
  }
}

TEST_CASE("so do grouped, strided and dilated convolutions, and those with axes of size 1") {
  const auto check = [](const Shape& images, const Shape& filters, const Conv2dOptions& options) {
    const TensorOptions on_gpu{DType::f32, Device::cuda};
    const Parameter x(zeros(images, on_gpu)), weight(zeros(filters, on_gpu)),
        bias(zeros({filters[0]}, on_gpu));
    for (const std::string& precision : precisions) {
      INFO(filters, " in ", precision);
      CHECK(launches_in(precision, [&] {
              return mean(conv2d(x, weight, bias, options));
            })["cuDNN convolution with bias"] == 1);
    }
  };
  check({4, 6, 9, 9}, {4, 3, 3, 3}, {.groups = 2});
  check({4, 32, 14, 14}, {32, 1, 3, 3}, {.padding = 1, .groups = 32});
  check({4, 5, 17, 12}, {7, 5, 3, 2}, {.stride = {2, 3}, .padding = {2, 0}, .dilation = 2});
  check({1, 1, 1, 1}, {1, 1, 1, 1}, {});
}

TEST_CASE("each attention of BART is one fused launch in each pass, unless it is in fp32") {
  const models::BartConfig config;
  models::Bart bart(config);
  bart.set_device(Device::cuda);
  const int64_t batch = models::bart_hyperparameters.batch_size;
  const Tensor source = random_tokens({batch, 27}), target = random_tokens({batch, 30});
  for (const std::string& precision : precisions) {
    INFO(precision);
    auto counts =
        launches_in(precision, [&] { return mean(bart(source, source != config.pad_token_id, target)); });
    const int64_t fused = precision.ends_with("32") ? 0 : config.encoder_layers + 2 * config.decoder_layers;
    CHECK(counts["cuDNN attention"] == fused);
    CHECK(counts["cuDNN attention backward"] == fused);
  }
}

TEST_CASE("so is GPT-2's, with dropout too, and in a run that need not repeat") {
  const Parameter projected(Tensor::empty({8, 1024, 3 * 768}, {DType::f32, Device::cuda}));
  const auto check = [&](const std::string& precision, double dropout) {
    INFO(precision, " with a dropout of ", dropout);
    auto counts = launches_in(
        precision, [&] { return gpt2_attention(projected, {.causal = true, .dropout = dropout}); });
    CHECK(counts["cuDNN attention"] == 1);
    CHECK(counts["cuDNN attention backward"] == 1);
  };
  for (const char* precision : {"fp16", "bf16", "fp8"}) check(precision, 0);
  check("bf16", 0.1);
  set_deterministic(false);
  check("bf16", 0);
  set_deterministic(true);
}
