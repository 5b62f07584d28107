// A kernel's bytes are those that it cannot avoid moving: what it reads and what it writes, once each. Where
// it needs a statistic of a whole tensor first, which no cache holds, that tensor is listed twice.

#include <cuda_runtime_api.h>

#include <cstring>
#include <iostream>

#include "gpu/kernel_rates/timing.h"

#include "mantissa/autograd/op.h"
#include "mantissa/core/gpu.h"
#include "mantissa/mantissa.h"
#include "mantissa/ops/dropout.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/embedding.h"
#include "mantissa/ops/pooling.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"
#include "mantissa/ops/update.h"

namespace mantissa::rates {
namespace {

using ops::Formula;
using Function = std::function<Tensor(const Tensor&)>;

constexpr int64_t row_length = 1024;
constexpr int64_t gpt2_vocabulary = 50'257;

int64_t bytes_of(const TensorList& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.numel() * size_of(tensor.dtype());
  return bytes;
}

constexpr OpDef earlier_layer_def{"earlier_layer", PrecisionClass::as_is, {Role::activation}};

/// Gives `x` a place on the tape at no cost. The gradient of a Parameter or of watch() would be widened to
/// f32.
Tensor as_activation(const Tensor& x, const Parameter& anchor) {
  struct EarlierLayer final : Op {
    EarlierLayer() : Op(earlier_layer_def) {}
    Tensor forward(Forward& call) override { return call.input(0).detach(); }
    void backward(Backward& /*call*/) override {}
  };
  return dispatch(std::make_unique<EarlierLayer>(), {x, anchor});
}

class Table {
 public:
  explicit Table(const Setup& setup) : setup_(setup) {}

  Device device() const { return setup_.device; }
  /// How many rows of this length make a tensor several times as large as a GPU's L2 cache.
  int64_t rows_of(int64_t length) const {
    return std::max<int64_t>(2, (int64_t{1} << (setup_.is_small ? 16 : 27)) / length);
  }

  Tensor noise(const Shape& shape, DType dtype) const { return randn(shape, {dtype, device()}); }
  Tensor matrix(DType dtype, int64_t columns = row_length) const {
    return noise({rows_of(columns), columns}, dtype);
  }
  /// Channels-last.
  Tensor images(DType dtype, int64_t channels, int64_t side) const {
    return permute(noise({rows_of(side * side * channels), side, side, channels}, dtype), {0, 3, 1, 2});
  }

  /// `work` gives the tensors that it wrote.
  void add(const std::string& name, const TensorList& read, const std::function<TensorList()>& work) const {
    const int64_t bytes = bytes_of(read) + bytes_of(work());
    print(name, read.front().dtype(), bytes, time_calls(setup_, [&] { return Call(work); }));
  }

  /// Both passes of a differentiable function, each of which reads its operands `reads` times.
  void add_passes(const std::string& name, const Tensor& x, int reads, const Function& function) const {
    add(name, std::vector(reads, x), [&] { return function(x); });
    const Tensor output = function(x);
    const Tensor grad = ops::map(Formula::tanh, output.dtype(), output);
    const Parameter anchor(noise({}, x.dtype()));
    const Timing timing = time_calls(setup_, [&] {
      const auto tape = std::make_shared<Tape>();
      return [tape, &grad, recorded = function(as_activation(x, anchor))] { tape->backward(recorded, grad); };
    });
    print(name + " backward", x.dtype(), reads * bytes_of({x, grad}) + bytes_of(x), timing);
  }

 private:
  static void print(const std::string& name, DType dtype, int64_t bytes, const Timing& timing) {
    // Flushed, so that a later crash loses no line.
    std::cout << R"({"kernel": ")" << dtype << ' ' << name << R"(", "bytes": )" << bytes << R"(, "ms": )"
              << timing.ms << R"(, "launches": )" << timing.launches << '}' << std::endl;
  }

  Setup setup_;
};

void add_plain_copy(const Table& table) {
  const Tensor source = table.matrix(DType::f32);
  Tensor destination = Tensor::empty_like(source, DType::f32);
  table.add("copy", source, [&] {
    if (table.device() == Device::cpu) {
      std::memcpy(destination.mutable_bytes(), source.bytes(), bytes_of(source));
    } else if (cudaMemcpyAsync(destination.mutable_bytes(), source.bytes(), bytes_of(source),
                               cudaMemcpyDeviceToDevice, detail::gpu().properties().stream) != cudaSuccess) {
      throw Error("the GPU could not copy");
    }
    return destination;
  });
}

/// At the odd size of airbench's largest tensor, whose last row and column no window covers.
void add_pooling(const Table& table) {
  const Tensor x = table.images(DType::f16, 64, 31);
  const Tensor covered = slice(slice(x, 2, 0, 30), 3, 0, 30);
  const ops::Window window{.kernel = 2, .stride = 2};
  const ops::MaxPooled pooled = ops::max_pool2d(x, window);
  table.add("max pool", covered, [&] {
    const ops::MaxPooled result = ops::max_pool2d(x, window);
    return TensorList{result.output, result.winners};
  });
  table.add("max pool backward", {pooled.output, pooled.winners},
            [&] { return ops::max_pool2d_backward(pooled.output, pooled.winners, x.shape(), window); });
  table.add("average pool", covered, [&] { return ops::avg_pool2d(x, window); });
  table.add("average pool backward", pooled.output,
            [&] { return ops::avg_pool2d_backward(pooled.output, x.shape(), window); });
}

void add_norms(const Table& table) {
  const TensorOptions state{DType::f32, table.device()};
  for (const auto& [dtype, channels] : {std::pair{DType::f16, 64}, {DType::bf16, 256}, {DType::f32, 64}}) {
    const Parameter gain(ones({channels}, state));
    const Parameter bias(zeros({channels}, state));
    table.add_passes(concat("batch norm of ", channels), table.images(dtype, channels, 15), /*reads=*/2,
                     [&](const Tensor& x) { return batch_norm(x, {}, {}, gain, bias, {.training = true}); });
  }
  const Parameter gain(ones({row_length}, state));
  const Parameter bias(zeros({row_length}, state));
  for (const DType dtype : {DType::bf16, DType::f32}) {
    table.add_passes("layer norm", table.matrix(dtype), /*reads=*/1,
                     [&](const Tensor& x) { return layer_norm(x, {row_length}, gain, bias); });
  }
}

void add_elementwise(const Table& table) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor x = table.matrix(dtype);
    const Tensor y = table.matrix(dtype);
    table.add("GELU", x, [&] { return ops::map(Formula::gelu, dtype, x); });
    table.add("GELU backward", {y, x}, [&] { return ops::map(Formula::gelu_grad, dtype, y, x); });
  }
  const Tensor x = table.matrix(DType::bf16);
  const Tensor y = table.matrix(DType::bf16);
  const Tensor wide = table.matrix(DType::f32);
  const ops::DropoutMask mask = ops::draw_dropout_mask(0.1, x.numel());
  table.add("add", {x, y}, [&] { return ops::map(Formula::add, DType::bf16, x, y); });
  table.add("add of bf16", {wide, y}, [&] { return ops::map(Formula::add, DType::f32, wide, y); });
  table.add("dropout", x, [&] { return ops::dropout(x, mask, DType::bf16); });
  table.add("cast to bf16", wide, [&] { return ops::cast(wide, DType::bf16); });
  table.add("cast to f32", x, [&] { return ops::cast(x, DType::f32); });
}

void add_softmaxes(const Table& table) {
  constexpr auto kind = ops::SoftmaxKind::probabilities;
  const Tensor scores = table.matrix(DType::f32);
  const Tensor weights = ops::softmax(kind, scores, 1);
  table.add("softmax", scores, [&] { return ops::softmax(kind, scores, 1); });
  table.add("softmax backward", {scores, weights},
            [&] { return ops::softmax_backward(kind, scores, weights, 1); });
  for (const auto& [dtype, classes] : {std::pair<DType, int64_t>{DType::bf16, 8000},
                                       {DType::bf16, gpt2_vocabulary},
                                       {DType::f32, gpt2_vocabulary}}) {
    const Tensor targets = randint(0, classes, {table.rows_of(classes)}, {DType::i64, table.device()});
    table.add_passes(concat("cross-entropy of ", classes), table.matrix(dtype, classes), /*reads=*/1,
                     [&](const Tensor& logits) { return cross_entropy(logits, targets); });
  }
}

void add_layouts_and_sums(const Table& table) {
  const Tensor x = table.matrix(DType::bf16);
  const Tensor by_token = reshape(x, {-1, 64, 16, row_length / 16});
  table.add("transpose", x, [&] { return ops::contiguous(transpose(x, 0, 1)); });
  table.add("permutation of heads", x, [&] { return ops::contiguous(transpose(by_token, 1, 2)); });
  table.add("bias gradient", x, [&] { return ops::sum_to(x, {row_length}, DType::f32); });
}

void add_fp8(const Table& table) {
  const Tensor x = table.matrix(DType::bf16);
  const Quantizer quantizer{.format = NumberFormat::parse("e4m3"), .scaling = Scaling::tensor};
  const ops::QuantizeOptions options{.dtype = ops::exact_dtype(quantizer), .keep_scale_apart = true};
  table.add("amax", x, [&] { return ops::reduce(ops::Reducer::absolute_max, x, {0, 1}, DType::f32); });
  table.add("amax and rounding to e4m3", {x, x}, [&] { return ops::quantize(x, quantizer, options).values; });
}

void add_embedding(const Table& table) {
  // Twice as many rows as tokens, so that few rows are read again from the cache.
  const Tensor rows = table.matrix(DType::f32);
  const int64_t tokens = rows.size(0) / 2;
  const Tensor indices = randint(0, rows.size(0), {tokens}, {DType::i64, table.device()});
  const Tensor chosen = ops::embedding(rows, indices);
  table.add("embedding", {chosen, indices}, [&] { return ops::embedding(rows, indices); });
  table.add("embedding backward", {chosen, indices},
            [&] { return ops::embedding_backward(chosen, indices, rows.size(0), /*frozen_row=*/-1); });
}

void add_adamw(const Table& table) {
  const Tensor weight = table.matrix(DType::f32);
  ops::UpdateTarget target{.weight = weight,
                           .gradient = table.matrix(DType::f32),
                           .first_moment = zeros_like(weight),
                           .second_moment = zeros_like(weight),
                           .update_count = zeros({}, {DType::i64, table.device()}),
                           .working_copy = ops::cast(weight, DType::bf16)};
  const ops::FusedRule rule{
      .kind = ops::FusedRule::Kind::adamw, .rate = 1e-3, .momentum = 0.9, .beta2 = 0.999, .epsilon = 1e-8};
  const Tensor one = ones({}, {DType::f32, table.device()});
  table.add("AdamW update", {weight, target.gradient, target.first_moment, target.second_moment}, [&] {
    ops::update_parameters(rule, {&target, 1}, {.gradient_norm = one, .loss_scale = one, .rate_factor = one});
    return TensorList{weight, target.first_moment, target.second_moment, target.working_copy};
  });
}

}  // namespace

void time_kernels(const Setup& setup) {
  const Table table(setup);
  for (const auto add_rows : {add_plain_copy, add_pooling, add_norms, add_elementwise, add_softmaxes,
                              add_layouts_and_sums, add_fp8, add_adamw, add_embedding}) {
    add_rows(table);
    empty_cache(setup.device);
  }
}

}  // namespace mantissa::rates
