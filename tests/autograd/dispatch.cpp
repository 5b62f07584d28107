#include <map>
#include <set>

#include "support/checks.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/ops/creation.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("mixed operands promote, and each gradient is f32") {
  const Parameter half(ones({2, 2}, {DType::f16}));
  const Tensor brain = ones({2, 2}, {DType::bf16});
  CHECK((half + brain).dtype() == DType::f32);
  CHECK((half * ones({2}, {DType::i64})).dtype() == DType::f16);
  Tape tape;
  const Tensor product = matmul(half, ones({2, 2}));
  CHECK(product.dtype() == DType::f32);
  tape.backward(sum(product));
  CHECK(identical(half.grad(), full({2, 2}, 2)));
}

TEST_CASE("a C++ number neither widens the result nor is rounded first") {
  const Tensor half = full({1}, 1000, {DType::f16});
  CHECK((half * 0.5).dtype() == DType::f16);
  CHECK((half * 1e-8).item() == doctest::Approx(1e-5).scale(0).epsilon(0.01));
  CHECK((half / 100'000).item() == doctest::Approx(0.01).scale(0).epsilon(0.001));
  CHECK((labels({3}) * 2).dtype() == DType::i64);
  CHECK(identical(labels({3}) * 0.5, tensor({1.5})));
  CHECK((labels({int64_t{1} << 60}) + 1).item<int64_t>() == (int64_t{1} << 60) + 1);
}

TEST_CASE("the ops that autocast narrows or widens are the documented ones") {
  std::map<PrecisionClass, std::set<std::string>> names;
  for (const OpDef* op : registered_ops()) names[op->precision()].emplace(op->name());
  CHECK(names[PrecisionClass::lower] == std::set<std::string>{"attention", "conv1d", "conv2d",
                                                              "conv_transpose2d", "einsum", "gru", "linear",
                                                              "linear_cross_entropy", "lstm", "matmul"});
  CHECK(names[PrecisionClass::fp32] == std::set<std::string>{"binary_cross_entropy_with_logits",
                                                             "cross_entropy",
                                                             "cumsum",
                                                             "exp",
                                                             "expm1",
                                                             "group_norm",
                                                             "huber_loss",
                                                             "kl_div",
                                                             "l1_loss",
                                                             "layer_norm",
                                                             "log",
                                                             "log1p",
                                                             "log_softmax",
                                                             "logsumexp",
                                                             "mean",
                                                             "mse_loss",
                                                             "nll_loss",
                                                             "norm",
                                                             "pow",
                                                             "prod",
                                                             "rms_norm",
                                                             "rsqrt",
                                                             "sigmoid",
                                                             "softmax",
                                                             "softplus",
                                                             "sum",
                                                             "var"});
}

TEST_CASE("observers see each op once, and not what they run themselves") {
  struct Names final : Observer {
    void after_forward(const OpEvent& event) override {
      seen.push_back(concat(event.op.name(), "=", sum(event.output).item()));
    }
    std::vector<std::string> seen;
  };
  Names outer;
  Names inner;
  const ObserverGuard outer_guard(outer);
  const Tensor doubled = tensor({-1, 2}) * 2;
  {
    const ObserverGuard inner_guard(inner);
    relu(doubled);
  }
  CHECK(join(outer.seen) == "mul=2, relu=4");
  CHECK(join(inner.seen) == "relu=4");
}

TEST_CASE("a working copy is cached until its parameter is written to") {
  Parameter w(tensor({1, 2}));
  const Tensor first = w.working_copy(DType::bf16);
  CHECK(w.working_copy(DType::bf16).is(first));
  *w.detach().mutable_data<float>() = 5;
  CHECK(w.working_copy(DType::bf16).to_vector() == Floats{5, 2});
  w.assign(tensor({7, 8}));
  CHECK(w.working_copy(DType::bf16).to_vector() == Floats{7, 8});
}
