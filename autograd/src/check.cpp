#include "mantissa/autograd/check.h"

#include <algorithm>
#include <cmath>

#include "guards.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/autograd/parameter.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/random.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

struct Setting {
  Device device = Device::cpu;
  DType dtype = DType::f32;
  bool strided = false;
  std::optional<size_t> only_gradient;

  std::string name() const {
    return concat(device, " ", dtype, strided ? ", strided" : "",
                  only_gradient ? ", one gradient alone" : "");
  }
  /// As a share of the largest value: a few roundings.
  double tolerance() const { return dtype == DType::f32 ? 1e-4 : dtype == DType::f16 ? 0x1p-8 : 0x1p-5; }
};

/// The same values in every second place of a larger tensor, and with the axes nested in reverse.
Tensor strided(const Tensor& x) {
  if (!x.defined() || x.rank() + 1 >= max_rank) return x;
  Axes reversed = Axes::iota(x.rank());
  std::reverse(reversed.begin(), reversed.end());
  const Tensor flipped = contiguous(permute(x, reversed));
  const Tensor gaps = full(flipped.shape(), NAN, x.options());
  return permute(select(contiguous(stack({gaps, flipped}, -1)), -1, 1), reversed);
}

/// Also keeps the check from moving the random streams, and gives each call of the function the same draws.
class Checker {
 public:
  Checker(const TensorFunction& function, Tensors inputs, const CheckOptions& options)
      : function_(function), inputs_(std::move(inputs)), options_(options) {
    // Values that every dtype holds, so that only the function's own rounding is seen.
    for (Tensor& input : inputs_) {
      if (input.defined()) input = ops::clone(input.detach_to(Device::cpu));
      if (is_real(input)) input = ops::cast(ops::cast(ops::cast(input, DType::bf16), DType::f16), DType::f32);
    }
  }
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;

  void check_baseline() {
    const Tensor output = call(function_, inputs_);
    cotangent_ = ops::cast(ops::cast(randn(output.shape()), DType::bf16), DType::f32);
    has_gradients_ = is_floating(output.dtype());
    baseline_ = run({});
    if (options_.reference)
      compare("the result", baseline_.output, call(options_.reference, inputs_), {}, "the reference");
    for (const size_t input : varied()) check_slopes(input);
  }

  void check(Setting setting) const {
    check_against_baseline(setting);
    setting.strided = true;
    check_against_baseline(setting);
    setting.strided = false;
    for (const size_t input : varied()) {
      setting.only_gradient = input;
      check_against_baseline(setting);
    }
  }

 private:
  struct Outcome {
    Tensor output;
    Tensors gradients;
  };

  static bool is_real(const Tensor& input) { return input.defined() && is_floating(input.dtype()); }

  std::vector<size_t> varied() const {
    std::vector<size_t> positions;
    for (size_t i = 0; has_gradients_ && i < inputs_.size(); ++i) {
      if (is_real(inputs_[i]) && std::ranges::count(options_.constants, i) == 0) positions.push_back(i);
    }
    return positions;
  }

  Tensor call(const TensorFunction& function, const Tensors& inputs) const {
    set_random_state(random_);
    return function(inputs);
  }

  Tensor call_without_writes(const Tensors& inputs) const {
    std::vector<uint64_t> versions;
    for (const Tensor& input : inputs) versions.push_back(input.defined() ? input.version() : 0);
    Tensor output = call(function_, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined() && inputs[i].version() != versions[i]) throw Error("it wrote to input ", i);
    }
    return output;
  }

  Outcome run(const Setting& setting) const try {
    const auto prepared = [&](const Tensor& input) {
      return input.defined()
                 ? ops::cast(input, is_real(input) ? setting.dtype : input.dtype()).detach_to(setting.device)
                 : input;
    };
    const auto laid_out = [&](const Tensor& input) { return setting.strided ? strided(input) : input; };
    Tape tape;
    Tensors inputs(inputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), prepared);
    std::vector<Parameter> parameters(inputs.size());
    for (const size_t i : varied()) {
      if (setting.only_gradient.value_or(i) == i) inputs[i] = parameters[i] = Parameter(inputs[i]);
    }
    std::ranges::transform(inputs, inputs.begin(), laid_out);
    Outcome outcome{call_without_writes(inputs), Tensors(inputs.size())};
    const DType dtype = outcome.output.dtype();
    if (options_.keeps_dtype && is_floating(dtype) && dtype != setting.dtype &&
        std::ranges::any_of(inputs_, is_real))
      throw Error("the result is ", dtype, "; give it the call's dtype()");
    if (!varied().empty()) tape.backward(outcome.output, laid_out(prepared(cotangent_)));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (parameters[i].defined() && !(outcome.gradients[i] = parameters[i].grad()).defined())
        throw Error("input ", i, " got no gradient; list it among the constants if it takes none");
    }
    return outcome;
  } catch (const Error& error) {
    throw Error("check_op: on ", setting.name(), ", ", error.what());
  }

  void check_against_baseline(const Setting& setting) const {
    const Outcome outcome = run(setting);
    compare("the result", outcome.output, baseline_.output, setting, "cpu f32");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (outcome.gradients[i].defined())
        compare(concat("the gradient of input ", i), outcome.gradients[i], baseline_.gradients[i], setting,
                "cpu f32");
    }
  }

  /// Central differences in f32 are good to about three digits, with a step this large.
  void check_slopes(size_t input) const {
    constexpr float step = 0x1p-7F;
    constexpr size_t most_probes = 256;
    const Values weights = cotangent_.to_vector<double>();
    const std::vector<float> start = inputs_[input].to_vector();
    const auto moved = [&](size_t place, float by) {
      Tensors inputs = inputs_;
      std::vector<float> values = start;
      values[place] += by;
      inputs[input] = Tensor::from(values, inputs[input].shape());
      return call(function_, inputs).to_vector<double>();
    };
    const Values gradient = baseline_.gradients[input].to_vector<double>();
    Values slopes = gradient;
    for (size_t place = 0; place < start.size(); place += (start.size() / most_probes) | 1U) {
      const Values above = moved(place, step);
      const Values below = moved(place, -step);
      slopes[place] = 0;
      for (size_t i = 0; i < weights.size(); ++i)
        slopes[place] += weights[i] * (above[i] - below[i]) / (2 * step);
    }
    compare(concat("on cpu f32, the gradient of input ", input), gradient, slopes, 5e-3,
            "finite differences");
  }

  void compare(const std::string& what, const Tensor& actual, const Tensor& expected, const Setting& setting,
               std::string_view source) const {
    const std::string subject = concat("on ", setting.name(), ", ", what);
    if (actual.shape() != expected.shape())
      throw Error("check_op: ", subject, " has the shape ", actual.shape(), ", but ", expected.shape(),
                  " by ", source);
    compare(subject, actual.to_vector<double>(), expected.to_vector<double>(),
            is_floating(actual.dtype()) ? setting.tolerance() : 0, source);
  }

  void compare(const std::string& subject, const Values& actual, const Values& expected, double tolerance,
               std::string_view source) const {
    double largest = 1e-2;
    for (const double value : expected)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] ||
          std::abs(actual[i] - expected[i]) <= tolerance * options_.slack * largest)
        continue;
      throw Error("check_op: ", subject, " is ", static_cast<float>(actual[i]), " at element ", i, ", but ",
                  static_cast<float>(expected[i]), " by ", source);
    }
  }

  const TensorFunction& function_;
  Tensors inputs_;
  const CheckOptions& options_;
  RandomReplay own_streams_;
  RandomState random_ = random_state();
  bool has_gradients_ = false;
  Tensor cotangent_;
  Outcome baseline_;
};

}  // namespace

std::vector<std::string> check_op(const TensorFunction& function, const std::vector<Tensor>& inputs,
                                  const CheckOptions& options) {
  const detail::BareContext bare;
  std::vector<Device> devices = options.devices;
  for (const Device device : {Device::cpu, Device::cuda}) {
    if (options.devices.empty() && is_available(device)) devices.push_back(device);
  }
  Checker checker(function, inputs, options);
  checker.check_baseline();
  std::vector<std::string> passed;
  for (const Device device : devices) {
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      checker.check({device, dtype});
      passed.push_back(Setting{device, dtype}.name());
    }
  }
  return passed;
}

}  // namespace mantissa
