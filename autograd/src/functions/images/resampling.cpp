#include "mantissa/autograd/functions/resampling.h"

#include <algorithm>
#include <cmath>

#include "functions/gradient_rules.h"

#include "mantissa/ops/resampling.h"

namespace mantissa {
namespace {

using Rule = ops::AxisResampling::Rule;

constexpr OpDef interpolate_def{"interpolate", PrecisionClass::as_is, {Role::activation}};
constexpr OpDef adaptive_avg_def{"adaptive_avg_pool2d", PrecisionClass::as_is, {Role::activation}};
constexpr OpDef adaptive_max_def{
    "adaptive_max_pool2d", PrecisionClass::as_is, {Role::activation}, {.kind = OpKind::copy}};

class Resample final : public Primitive {
 public:
  Resample(const OpDef& def, const ops::Resampling& resampling, Attributes attributes)
      : Primitive(def), resampling_(resampling), attributes_(std::move(attributes)) {}

  Tensor forward(Forward& call) override { return ops::resample(call.input(0), resampling_); }

  void backward(Backward& call) override {
    call.set_grad(
        0, detail::linear_gradient(
               call, [rule = resampling_](const Tensor& x) { return ops::resample(x, rule); },
               [rule = resampling_](const Tensor& grad) { return ops::resample_backward(grad, rule); }));
  }

  Attributes attributes() const override { return attributes_; }

 private:
  ops::Resampling resampling_;
  Attributes attributes_;
};

Size2d size_of_images(std::string_view op, const Tensor& images) {
  if (images.rank() != 4 || images.size(2) == 0 || images.size(3) == 0)
    throw Error(op, ": needs images of shape [batch, channels, height, width], but got ", images.shape());
  return {images.size(2), images.size(3)};
}

void check_new_size(std::string_view op, Size2d size) {
  if (size.height < 1 || size.width < 1) throw Error(op, ": the new size must be positive, but is ", size);
}

int64_t scaled_size(int64_t size, double factor) {
  const double scaled = std::floor(static_cast<double>(size) * factor);
  if (!(scaled >= 1 && scaled <= max_elements))
    throw Error("interpolate: cannot scale a side of ", size, " by ", factor);
  return static_cast<int64_t>(scaled);
}

/// `factor` is 0 if the size was given.
ops::AxisResampling interpolation(int64_t from, int64_t to, double factor,
                                  const InterpolateOptions& options) {
  const auto ratio = [](int64_t a, int64_t b) {
    return b > 0 ? static_cast<float>(a) / static_cast<float>(b) : 0;
  };
  if (options.align_corners) return {from, to, Rule::linear_between_corners, ratio(from - 1, to - 1)};
  return {from, to, options.mode == Interpolation::nearest ? Rule::nearest : Rule::linear,
          factor > 0 ? static_cast<float>(1 / factor) : ratio(from, to)};
}

/// Lays the `count` windows of an axis side by side. A short one repeats its last pixel.
Tensor windows_in_line(const Tensor& images, int64_t axis, int64_t count) {
  const int64_t size = images.size(axis);
  if (size % count == 0) return images;
  const int64_t widest = size / count + 2;
  std::vector<int64_t> places;
  for (int64_t window = 0; window < count; ++window) {
    for (int64_t i = 0; i < widest; ++i)
      places.push_back(std::min(window * size / count + i, ((window + 1) * size - 1) / count));
  }
  return index_select(images, axis, Tensor::from(places).detach_to(images.device()));
}

}  // namespace

detail::OpList detail::resampling_ops() { return {&interpolate_def, &adaptive_avg_def, &adaptive_max_def}; }

Tensor interpolate(const Tensor& images, const InterpolateOptions& options) {
  const Size2d own = size_of_images("interpolate", images);
  if (options.size.has_value() == options.scale_factor.has_value())
    throw Error("interpolate: give either a size or a scale_factor");
  const bool is_nearest = options.mode == Interpolation::nearest;
  if (options.align_corners && is_nearest)
    throw Error("interpolate: align_corners is only for the bilinear mode");
  const Scale2d factor = options.scale_factor.value_or(0);
  const Size2d size =
      options.size ? *options.size
                   : Size2d(scaled_size(own.height, factor.height), scaled_size(own.width, factor.width));
  check_new_size("interpolate", size);
  const ops::Resampling resampling{interpolation(own.height, size.height, factor.height, options),
                                   interpolation(own.width, size.width, factor.width, options)};
  const Attributes attributes{{"nearest", is_nearest},
                              {"align_corners", options.align_corners},
                              {"height_factor", factor.height},
                              {"width_factor", factor.width}};
  return dispatch(std::make_unique<Resample>(interpolate_def, resampling, attributes), {images});
}

Tensor adaptive_avg_pool2d(const Tensor& images, Size2d size) {
  const Size2d own = size_of_images(adaptive_avg_def.name(), images);
  check_new_size(adaptive_avg_def.name(), size);
  const ops::Resampling resampling{{own.height, size.height, Rule::area},
                                   {own.width, size.width, Rule::area}};
  const Attributes attributes{{"from", Dims{own.height, own.width}}, {"to", Dims{size.height, size.width}}};
  return dispatch(std::make_unique<Resample>(adaptive_avg_def, resampling, attributes), {images});
}

Tensor adaptive_max_pool2d(const Tensor& images, Size2d size) {
  size_of_images(adaptive_max_def.name(), images);
  check_new_size(adaptive_max_def.name(), size);
  return composite(adaptive_max_def, {images}, [size](Inputs in) {
    const Tensor windows = windows_in_line(windows_in_line(in[0], 2, size.height), 3, size.width);
    return max_pool2d(windows, {windows.size(2) / size.height, windows.size(3) / size.width});
  });
}

}  // namespace mantissa
