#include <bit>

#include "functions/families.h"

namespace mantissa {
namespace {

constexpr OpDef multinomial_def{"multinomial", PrecisionClass::as_is, {Role::activation}, detail::exact};

/// A binary search in the running totals. They are whole numbers, so a weight of zero is never drawn.
Tensor draw_with_replacement(const Tensor& shares, int64_t samples) {
  const Tensor totals = cumsum(cast(ceil(shares * 0x1p32), DType::i64), 1);
  const Shape shape{shares.size(0), samples};
  const int64_t last = shares.size(1) - 1;
  const Tensor drawn =
      remainder(randint(0, INT64_MAX, shape, totals.options()), slice(totals, 1, last, last + 1));
  Tensor passed = zeros(shape, totals.options());
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(last))); step > 0; step /= 2)
    passed = where(gather(totals, 1, minimum(passed + (step - 1), last)) <= drawn, passed + step, passed);
  return passed;
}

/// Each class arrives after an exponential wait at its own rate, and the first to arrive are taken.
Tensor draw_without_replacement(const Tensor& shares, int64_t samples) {
  // A float from rand() is 0 too often: among many classes, the unlikeliest would then come first.
  const Tensor uniform =
      randint(1, int64_t{1} << 62, shares.shape(), {DType::i64, shares.device()}) * 0x1p-62;
  const Tensor waits = -log1p(-minimum(uniform, 1 - 0x1p-24));
  return topk(log(shares) - log(waits), samples).indices;
}

class Multinomial final : public Op {
 public:
  Multinomial(int64_t samples, bool replacement)
      : Op(multinomial_def), samples_(samples), replacement_(replacement) {}

  void validate(Inputs inputs) override {
    const Tensor& weights = inputs[0];
    if (weights.rank() < 1 || weights.rank() > 2 || weights.size(-1) == 0)
      throw Error("multinomial: the weights must be [classes] or [rows, classes], but their shape is ",
                  weights.shape());
    if (samples_ < 1) throw Error("multinomial: needs at least one sample, but got ", samples_);
  }

  Tensor forward(Forward& call) override {
    const Tensor weights = reshape(cast(call.input(0).detach(), DType::f32), {-1, call.input(0).size(-1)});
    if (!all(logical_and(weights >= 0, isfinite(weights))).item<bool>())
      throw InputError("multinomial: a weight is negative or not finite");
    const Tensor shares = weights / amax(weights, 1, /*keepdim=*/true);
    const int64_t needed = replacement_ ? 1 : samples_;
    if (any(sum(shares > 0, 1) < needed).item<bool>())
      throw InputError("multinomial: each row needs at least ", needed, needed == 1 ? " weight" : " weights",
                       " above zero");
    const Tensor drawn =
        (replacement_ || samples_ == 1 ? draw_with_replacement : draw_without_replacement)(shares, samples_);
    return call.input(0).rank() == 1 ? squeeze(drawn, 0) : drawn;
  }

 private:
  int64_t samples_;
  bool replacement_;
};

}  // namespace

detail::OpList detail::sampling_ops() { return {&multinomial_def}; }

Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement) {
  return dispatch(std::make_unique<Multinomial>(samples, replacement), {weights});
}

}  // namespace mantissa
