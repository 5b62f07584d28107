#include <algorithm>
#include <numeric>

#include "op_table/table.h"

namespace mantissa::test {
namespace {

/// How much the input pixel `source` counts in the output pixel `place`. `step` is input pixels for each of
/// those.
double pixel_share(const InterpolateOptions& options, double source, double place, double last, double step) {
  if (options.mode == Interpolation::nearest)
    return source == std::min(std::floor(place * step), last) ? 1 : 0;
  const double centre =
      std::clamp(options.align_corners ? place * step : (place + 0.5) * step - 0.5, 0.0, last);
  return std::max(0.0, 1 - std::abs(centre - source));
}

void add_interpolation(Table& table, const Shape& images, Size2d size, const InterpolateOptions& options) {
  const auto share = [=](int axis, const Index& source, const Index& place) {
    const auto from = static_cast<double>(images[axis]),
               to = static_cast<double>(axis == 2 ? size.height : size.width);
    const Scale2d scale = options.scale_factor.value_or(to / from);
    const double step = options.align_corners ? (from - 1) / std::max(to - 1, 1.0)
                                              : 1 / (axis == 2 ? scale.height : scale.width);
    return pixel_share(options, static_cast<double>(source[axis - 2]), static_cast<double>(place[axis]),
                       from - 1, step);
  };
  const auto reference = [=](const Arrays& a) {
    return generate({images[0], images[1], size.height, size.width}, [&](const Index& i) {
      double sum = 0;
      for_each_index(images.slice(2, 4), [&](const Index& j) {
        sum += share(2, j, i) * share(3, j, i) * a[0]({i[0], i[1], j[0], j[1]});
      });
      return sum;
    });
  };
  table.cases.push_back({"interpolate",
                         {{images}},
                         Result::floating_only,
                         [=](const Tensors& t) { return interpolate(t[0], options); },
                         reference});
}

void add_adaptive_pools(Table& table, const Shape& images, Size2d size) {
  const auto pooled = [=](double (*pool)(const std::vector<double>&)) {
    return [=](const Arrays& a) {
      return generate({images[0], images[1], size.height, size.width}, [&](const Index& i) {
        std::vector<double> window;
        for_each_index(images.slice(2, 4), [&](const Index& j) {
          // A pixel belongs to every window that it overlaps.
          const auto overlaps = [&](int axis, int64_t count) {
            return (j[axis - 2] + 1) * count > i[axis] * images[axis] &&
                   j[axis - 2] * count < (i[axis] + 1) * images[axis];
          };
          if (overlaps(2, size.height) && overlaps(3, size.width))
            window.push_back(a[0]({i[0], i[1], j[0], j[1]}));
        });
        return pool(window);
      });
    };
  };
  table.cases.push_back({"adaptive_avg_pool2d",
                         {{images}},
                         Result::floating_only,
                         [=](const Tensors& t) { return adaptive_avg_pool2d(t[0], size); },
                         pooled([](const std::vector<double>& window) {
                           return std::accumulate(window.begin(), window.end(), 0.0) /
                                  static_cast<double>(window.size());
                         })});
  table.cases.push_back({"adaptive_max_pool2d",
                         {{images, Values::distinct}},
                         Result::floating_only,
                         [=](const Tensors& t) { return adaptive_max_pool2d(t[0], size); },
                         pooled([](const std::vector<double>& window) { return std::ranges::max(window); })});
}

}  // namespace

void add_resampling_cases(Table& table) {
  for (const Interpolation mode : {Interpolation::nearest, Interpolation::bilinear}) {
    add_interpolation(table, {2, 3, 2, 3}, {4, 6}, {.scale_factor = 2, .mode = mode});
    add_interpolation(table, {1, 2, 5, 3}, {3, 7}, {.size = {{3, 7}}, .mode = mode});
    add_interpolation(table, {1, 2, 3, 7}, {5, 2}, {.scale_factor = {{1.7, 0.4}}, .mode = mode});
  }
  add_interpolation(table, {1, 2, 3, 4}, {7, 1},
                    {.size = {{7, 1}}, .mode = Interpolation::bilinear, .align_corners = true});
  add_interpolation(table, {0, 2, 1, 1}, 2, {.size = 2});
  add_adaptive_pools(table, {2, 5, 3, 4}, 1);
  add_adaptive_pools(table, {1, 2, 4, 6}, {2, 3});
  add_adaptive_pools(table, {2, 2, 7, 3}, {3, 5});

  const Tensor images = ones({1, 1, 2, 2});
  const auto refuse = [&](const char* message, const std::function<void()>& call) {
    table.refusals.push_back({call, message});
  };
  refuse("interpolate: give either a size or a scale_factor", [=] { interpolate(images, {}); });
  refuse("interpolate: cannot scale a side of 2 by 0.1", [=] { interpolate(images, {.scale_factor = 0.1}); });
  refuse("interpolate: align_corners is only for the bilinear mode",
         [=] { interpolate(images, {.size = 3, .align_corners = true}); });
  refuse("interpolate: needs images of shape [batch, channels, height, width]", [] {
    interpolate(ones({2, 2}), {.size = 3});
  });
  refuse("adaptive_avg_pool2d: the new size must be positive, but is 0x0",
         [=] { adaptive_avg_pool2d(images, 0); });
}

}  // namespace mantissa::test
