#include <cmath>
#include <map>

#include "op_table/table.h"

namespace mantissa::test {
namespace {

/// `x` less its mean over `axes`, over its deviation.
Array standardized(const Array& x, const Axes& axes, double eps) {
  std::map<std::vector<int64_t>, std::pair<double, double>> moments;
  return generate(x.shape, [&](const Index& i) {
    std::vector<int64_t> group(i.begin(), i.end());
    for (const int64_t axis : axes) group[axis] = 0;
    const auto [known, is_new] = moments.try_emplace(group);
    auto& [mean, variance] = known->second;
    if (is_new) {
      const std::vector<double> values = along(x, axes, i);
      const auto count = static_cast<double>(values.size());
      for (const double value : values) mean += value / count;
      for (const double value : values) variance += (value - mean) * (value - mean) / count;
    }
    return (x(i) - mean) / std::sqrt(variance + eps);
  });
}

void add_layer_norm(Table& table, const Shape& x, int axes, bool affine, const LayerNormOptions& options) {
  const Shape features = x.slice(x.size() - axes, x.size());
  std::vector<Input> inputs{{x}};
  if (affine) inputs.insert(inputs.end(), 2, {features});
  const auto run = [=](const Tensors& t) {
    return layer_norm(t[0], features, affine ? t[1] : Tensor(), affine ? t[2] : Tensor(), options);
  };
  const auto reference = [=](const Arrays& a) {
    const Array z = standardized(a[0], Axes::iota(x.size()).slice(x.size() - axes, x.size()), options.eps);
    return generate(x, [&](const Index& i) {
      return activated(options.activation, affine ? z(i) * a[1](i) + a[2](i) : z(i));
    });
  };
  table.cases.push_back({"layer_norm", inputs, Result::floating_only, run, reference});
}

void add_rms_norm(Table& table, const Shape& x, int axes, bool affine) {
  constexpr double eps = 0.01;
  const Shape features = x.slice(x.size() - axes, x.size());
  std::vector<Input> inputs{{x}};
  if (affine) inputs.push_back({features});
  const auto reference = [=](const Arrays& a) {
    return generate(x, [&](const Index& i) {
      const std::vector<double> row = along(a[0], Axes::iota(x.size()).slice(x.size() - axes, x.size()), i);
      double mean_square = 0;
      for (const double value : row) mean_square += value * value / static_cast<double>(row.size());
      return a[0](i) / std::sqrt(mean_square + eps) * (affine ? a[1](i) : 1);
    });
  };
  table.cases.push_back(
      {"rms_norm", inputs, Result::floating_only,
       [=](const Tensors& t) { return rms_norm(t[0], features, affine ? t[1] : Tensor(), eps); }, reference});
}

void add_group_norm(Table& table, const Shape& x, int64_t groups, bool affine) {
  std::vector<Input> inputs{{x}};
  if (affine) inputs.insert(inputs.end(), 2, {{x[1]}});
  const auto reference = [=](const Arrays& a) {
    const Array z{x, standardized({{x[0], groups, element_count(x.slice(1, x.size())) / groups}, a[0].values},
                                  {2}, 1e-5)
                         .values};
    return generate(x, [&](const Index& i) { return affine ? z(i) * a[1]({i[1]}) + a[2]({i[1]}) : z(i); });
  };
  table.cases.push_back({"group_norm", inputs, Result::floating_only,
                         [=](const Tensors& t) {
                           return affine ? group_norm(t[0], groups, t[1], t[2]) : group_norm(t[0], groups);
                         },
                         reference});
}

/// The inputs are x, the weight and the bias, and outside training the running mean and variance.
void add_batch_norm(Table& table, const Shape& x, const BatchNormOptions& options) {
  std::vector<Input> inputs{{x}, {{x[1]}}, {{x[1]}}};
  if (!options.training) inputs.insert(inputs.end(), 2, {{x[1]}, Values::constant});
  const auto run = [=](const Tensors& t) {
    return options.training ? batch_norm(t[0], {}, {}, t[1], t[2], options)
                            : batch_norm(t[0], t[3], t[4], t[1], t[2], options);
  };
  const auto reference = [=](const Arrays& a) {
    Axes others = Axes::iota(x.size());
    others.erase(1);
    const Array measured = options.training ? standardized(a[0], others, options.eps) : Array();
    return generate(x, [&](const Index& i) {
      const Index channel{i[1]};
      const double z =
          options.training ? measured(i) : (a[0](i) - a[3](channel)) / std::sqrt(a[4](channel) + options.eps);
      return activated(options.activation, z * a[1](channel) + a[2](channel));
    });
  };
  table.cases.push_back({"batch_norm", inputs, Result::floating_only, run, reference});
}

}  // namespace

void add_norm_cases(Table& table) {
  add_layer_norm(table, {4, 7}, 1, true, {});
  add_layer_norm(table, {9}, 1, false, {.eps = 0.25});
  add_layer_norm(table, {2, 3, 4, 5}, 2, true, {.activation = Activation::relu});
  add_layer_norm(table, {5, 16}, 1, true, {});
  add_layer_norm(table, {0, 5}, 1, true, {});
  add_layer_norm(table, {70, 300}, 1, true, {});
  add_rms_norm(table, {4, 7}, 1, true);
  add_rms_norm(table, {2, 3, 8}, 2, false);
  add_rms_norm(table, {0, 5}, 1, true);
  add_group_norm(table, {2, 6, 3, 2}, 2, true);
  add_group_norm(table, {3, 8}, 2, true);
  add_group_norm(table, {2, 3, 5}, 3, false);
  add_group_norm(table, {0, 4, 2}, 1, true);
  add_group_norm(table, {3, 32, 9, 7}, 8, true);
  add_group_norm(table, {2, 130, 67}, 2, true);

  for (const bool training : {true, false}) {
    add_batch_norm(table, {6, 3}, {.training = training});
    add_batch_norm(table, {3, 2, 5}, {.training = training, .eps = 0.25});
    add_batch_norm(table, {2, 19, 3, 2}, {.training = training, .activation = Activation::relu});
    add_batch_norm(table, {7, 8}, {.training = training, .activation = Activation::gelu});
    add_batch_norm(table, {9, 16, 13, 11}, {.training = training, .activation = Activation::relu});
  }
  add_batch_norm(table, {0, 3, 2, 2}, {});

  const Tensor x = ones({2, 3});
  table.refusals.insert(
      table.refusals.end(),
      {
          {[=] { layer_norm(x, {2}); }, "layer_norm: the input's shape [2, 3] does not end with [2]"},
          {[=] { layer_norm(x, {3}, ones({2})); }, "must have the shape [3], but one has [2]"},
          {[=] { layer_norm(x, {3}, {}, {}, {.eps = -1}); }, "layer_norm: eps cannot be negative"},
          {[=] { rms_norm(x, {2}); }, "rms_norm: the input's shape [2, 3] does not end with [2]"},
          {[=] { group_norm(x, 2); }, "group_norm: cannot split 3 channels into 2 groups"},
          {[=] { group_norm(x, 1, ones({2})); },
           "group_norm: there are 3 channels, but a weight or bias has the shape [2]"},
          {[] { batch_norm(ones({3}), {}, {}); }, "batch_norm: needs [batch, channels, ...]"},
          {[=] { batch_norm(x, {}, {}); }, "batch_norm: outside training it needs both running statistics"},
          {[=] { batch_norm(slice(x, 0, 0, 1), {}, {}, {}, {}, {.training = true}); },
           "batch_norm: training needs more than one value for each channel"},
      });
}

}  // namespace mantissa::test
