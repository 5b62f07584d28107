#include <future>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

/// The gradient of the model's output with respect to its input, from a tape of its own.
Tensor input_gradient(nn::Linear& critic) {
  const Parameter x(here(ones({2, 2})));
  Tape inner;
  inner.backward(sum(critic(x)));
  return x.grad();
}

struct Critic : nn::Linear {
  Critic() : Linear(2, 1) { set_device(device()); }
  Tensor loss() { return sum((*this)(here(ones({1, 2})))); }
};

}  // namespace

TEST_CASE("a gradient passes through an 8-bit cast whole, at any loss scale") {
  for (const DType dtype : {DType::e4m3, DType::e5m2}) {
    for (const double scale : {0x1p24, 0x1p16, 0x1p-20}) {
      const Parameter w(tensor({1, 2}));
      amp::LossScaler scaler(amp::LossScaling::fixed(scale), device());
      Tape tape;
      scaler.backward(tape, sum(cast(relu(reshape(cast(w, dtype), {2, 1})), DType::f32) * 0.1));
      CHECK(w.grad().to_vector() == Floats{0.1F, 0.1F});
    }
  }
}

TEST_CASE("every kind of op passes a large gradient through 8-bit tensors") {
  const Tensor image = here(ones({1, 2, 2, 2})), filters = here(ones({2, 2, 1, 1}, {DType::e4m3}));
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return max_pool2d(x, 2); },
      [](const Tensor& x) { return avg_pool2d(x, 2); },
      [](const Tensor& x) { return log_softmax(x, 1) + x; },
      [](const Tensor& x) {
        return cat({slice(x, 1, 0, 1), x * x}, 1);
      },
      [](const Tensor& x) { return layer_norm(x, {2}) + dropout(x, 1e-9); },
      [](const Tensor& x) { return matmul(x, x) + linear(x, select(select(x, 0, 0), 0, 0)); },
      [&](const Tensor& x) { return conv2d(x, filters); }};
  for (const auto& function : functions) {
    std::vector<Tensor> gradients;
    for (const DType dtype : {DType::f32, DType::e4m3}) {
      const Parameter w(image);
      Tape tape;
      tape.backward(sum(cast(function(cast(w, dtype)), DType::f32)) * 1e5);
      gradients.push_back(w.grad());
    }
    CHECK(largest_difference(gradients[0], gradients[1]) <= 0.1 * amax(gradients[0]).item());
  }
}

TEST_CASE(
    "a penalty on a parameter's grad() is an error, and a gradient that is meant as a constant is none") {
  Critic critic;
  const auto penalty_of = [](const Tensor& gradient) { return mean(pow(norm(gradient, 1) - 1, 2)); };
  const auto refuses = [](const std::function<Tensor()>& loss) {
    Tape tape;
    check_error([&] { tape.backward(loss()); }, "for a second derivative, use grad(output, input)");
  };
  refuses([&] { return critic.loss() + 10 * penalty_of(input_gradient(critic)); });
  refuses([&] { return penalty_of(input_gradient(critic)); });
  refuses([&] { return mean(input_gradient(critic) * critic(here(ones({2, 2})))); });
  const Tensor earlier = input_gradient(critic);
  refuses([&] { return critic.loss() + penalty_of(earlier); });
  refuses([&] { return mean(critic(here(ones({2, 2}))) + penalty_of(earlier)) / 2; });
  refuses([&] { return sum(stack({critic.loss(), penalty_of(earlier)})); });

  critic.zero_grad();
  Tape tape;
  const Tensor for_the_log = critic.loss() + penalty_of(earlier);
  tape.backward(sum(critic(earlier)) + penalty_of(earlier.detach()));
  CHECK(critic.bias.grad().item() == 2);
}

TEST_CASE("what another thread or a hook computes does not silently lose its gradient") {
  Critic critic;
  const auto elsewhere = [](const std::function<Tensor()>& work) {
    return std::async(std::launch::async, work).get();
  };
  const auto backward_with = [&](const std::function<Tensor(const Tensor& loss)>& term) {
    critic.zero_grad();
    Tape tape;
    const Tensor loss = critic.loss();
    tape.backward(loss + term(loss));
    return critic.bias.grad().item();
  };
  const auto refuses = [&](const std::function<Tensor(const Tensor&)>& term) {
    check_error([&] { backward_with(term); }, "compute it on the tape's thread");
  };
  refuses([&](const Tensor& loss) { return elsewhere([&] { return loss * 2; }) + 1; });
  refuses([&](const Tensor&) { return elsewhere([&] { return critic.loss(); }); });
  refuses([&](const Tensor&) {
    Tensor size;
    const ForwardHook hook(critic, [&](const OpEvent& event) { size = norm(event.output); });
    critic.loss();
    return size;
  });
  CHECK(backward_with([&](const Tensor& loss) { return elsewhere([&] { return loss; }); }) == 2);
  CHECK(backward_with([&](const Tensor& loss) { return elsewhere([&] { return loss * 2; }).detach(); }) == 1);
  CHECK(backward_with([&](const Tensor&) {
          return elsewhere([&] {
            const NoGrad teacher;
            return critic.loss();
          });
        }) == 1);
}

TEST_CASE("an adversarial example from an earlier gradient is data") {
  Critic student, teacher;
  teacher.set_requires_grad(false);
  const Tensor step = 0.1 * input_gradient(student);
  const Tensor target = teacher(step);
  student.zero_grad();
  Tape tape;
  tape.backward(sum(target - student(student(step).detach() + step)));
  CHECK(student.bias.grad().item() == -2);
}

TEST_CASE("a teacher that no optimiser holds may run on another thread, and a model that one holds may not") {
  OneWeight student(1), teacher(4);
  train::Sgd sgd(student.parameters(), {.lr = 0.125});
  train::Trainer trainer(student, sgd);
  const auto step_with = [&](OneWeight& other) {
    trainer.step([&] { return student(1) * std::async(std::launch::async, [&] { return other(1); }).get(); });
  };
  step_with(teacher);
  CHECK(student.w.item() == 0.5);
  check_error([&] { step_with(student); }, "compute it on the tape's thread");
}

TEST_CASE("a used tape that is still in scope does not hide ops from the one around it") {
  OneWeight net(1), other(1);
  Tape outer;
  Tape inner;
  inner.backward(other(1));
  outer.backward(net(3));
  CHECK(net.w.grad().item() == 3);
}
