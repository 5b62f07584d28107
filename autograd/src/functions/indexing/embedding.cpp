#include "mantissa/autograd/functions/embedding.h"

#include "functions/gradient_rules.h"

#include "mantissa/ops/embedding.h"

namespace mantissa {
namespace {

constexpr OpDef embedding_def{"embedding", PrecisionClass::as_is, {Role::index, Role::weight}};

class Embedding final : public Primitive {
 public:
  explicit Embedding(const EmbeddingOptions& options)
      : Primitive(embedding_def), padding_(options.padding_idx) {}

  void validate(Inputs inputs) override {
    const Tensor& weight = inputs[1];
    if (is_floating(inputs[0].dtype()))
      throw Error("embedding: needs integer indices, but got ", inputs[0].dtype());
    if (weight.rank() != 2)
      throw Error("embedding: the weight must be [rows, width], but its shape is ", weight.shape());
    if (padding_ && (*padding_ < 0 || *padding_ >= weight.size(0)))
      throw Error("embedding: the padding index ", *padding_, " is not one of the ", weight.size(0), " rows");
  }

  Tensor forward(Forward& call) override {
    call.save({call.input(0)});
    return ops::embedding(call.input(1), call.input(0));
  }

  void backward(Backward& call) override {
    const Tensor& indices = call.saved(0);
    const int64_t rows = call.input_shape(1)[0], padding = padding_.value_or(-1);
    const auto look_up = [=](const Tensor& table) {
      return where(unsqueeze(indices, -1) == padding, 0, ops::embedding(table, indices));
    };
    const auto add_up = [=](const Tensor& grad) {
      return ops::embedding_backward(grad, indices, rows, padding);
    };
    call.set_grad(1, detail::linear_gradient(call, look_up, add_up));
  }

 private:
  std::optional<int64_t> padding_;
};

}  // namespace

detail::OpList detail::embedding_ops() { return {&embedding_def}; }

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  return dispatch(std::make_unique<Embedding>(options), {indices, weight});
}

}  // namespace mantissa
