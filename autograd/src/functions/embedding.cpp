#include "mantissa/autograd/functions/embedding.h"

#include "families.h"

#include "mantissa/ops/embedding.h"

namespace mantissa {
namespace {

constexpr OpDef embedding_def{"embedding", PrecisionClass::as_is, {Role::index, Role::weight}};

class Embedding final : public Op {
 public:
  explicit Embedding(const EmbeddingOptions& options) : Op(embedding_def), padding_(options.padding_idx) {}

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
    call.set_grad(1, ops::embedding_backward(call.grad(), call.saved(0), call.input_shape(1)[0],
                                             padding_.value_or(-1)));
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
