#include "op_table/table.h"

namespace mantissa::test {
namespace {

/// `leading`, followed by a row and a column.
Index in_matrix(Index leading, int64_t row, int64_t column) {
  leading.push_back(row);
  leading.push_back(column);
  return leading;
}

Shape batch_of(const Dims& dims) { return dims.slice(0, dims.size() - 2); }

Array product(const Arrays& arrays) {
  Array a = arrays[0];
  Array b = arrays[1];
  if (a.shape.size() == 1) a.shape.insert(0, 1);
  if (b.shape.size() == 1) b.shape.push_back(1);
  const Shape batch = common_shape({{batch_of(a.shape)}, {batch_of(b.shape)}});
  const int rows = batch.size();
  Array result = generate(in_matrix(batch, a.shape[a.shape.size() - 2], b.shape.back()), [&](const Index& i) {
    Index left = i;
    Index right = i;
    double sum = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right[rows] = k;
      sum += a(left) * b(right);
    }
    return sum;
  });
  if (arrays[1].shape.size() == 1) result.shape.erase(rows + 1);
  if (arrays[0].shape.size() == 1) result.shape.erase(rows);
  return result;
}

void add_linear(Table& table, const Shape& x, int64_t outputs, bool has_bias, Activation activation) {
  std::vector<Input> inputs{{x}, {{outputs, x.back()}}};
  if (has_bias) inputs.push_back({{outputs}});
  const auto reference = [=](const Arrays& a) {
    Shape shape = x;
    shape.back() = outputs;
    return generate(shape, [&](const Index& i) {
      double sum = has_bias ? a[2]({i.back()}) : 0;
      Index place = i;
      for (place.back() = 0; place.back() < x.back(); ++place.back())
        sum += a[0](place) * a[1]({i.back(), place.back()});
      return activated(activation, sum);
    });
  };
  table.cases.push_back(
      {"linear", inputs, Result::floating_only,
       [=](const Tensors& t) { return linear(t[0], t[1], has_bias ? t[2] : Tensor(), activation); },
       reference});
  if (outputs > 5) return;
  inputs[1].shape = {x.back(), outputs};
  const auto transposed = [=](Arrays a) {
    a[1] = generate({outputs, x.back()}, [&](const Index& i) { return a[1]({i[1], i[0]}); });
    return reference(a);
  };
  table.cases.push_back({"linear", inputs, Result::floating_only,
                         [=](const Tensors& t) {
                           return transposed_linear(t[0], t[1], has_bias ? t[2] : Tensor(), activation);
                         },
                         transposed});
}

}  // namespace

void add_product_cases(Table& table) {
  const std::vector<std::array<Shape, 2>> shapes{
      {Shape{3, 5}, Shape{5, 4}},    {Shape{1, 1}, Shape{1, 1}},       {Shape{5}, Shape{5}},
      {Shape{5}, Shape{2, 5, 3}},    {Shape{2, 3, 5}, Shape{5}},       {Shape{2, 3, 4}, Shape{4, 5}},
      {Shape{3, 4}, Shape{2, 4, 5}}, {Shape{2, 3, 4}, Shape{2, 4, 5}}, {Shape{2, 1, 3, 4}, Shape{3, 4, 2}},
      {Shape{3, 0}, Shape{0, 2}},    {Shape{0, 3}, Shape{3, 2}},       {Shape{70, 90}, Shape{90, 85}}};
  for (const auto& [left, right] : shapes) {
    table.cases.push_back({"matmul",
                           {{left}, {right}},
                           Result::floating_only,
                           [](const Tensors& t) { return matmul(t[0], t[1]); },
                           product});
  }

  add_linear(table, {4, 7}, 5, true, Activation::none);
  add_linear(table, {7}, 3, false, Activation::relu);
  add_linear(table, {2, 3, 5}, 4, true, Activation::relu);
  add_linear(table, {0, 5}, 4, true, Activation::none);
  add_linear(table, {3, 0}, 4, true, Activation::relu);
  add_linear(table, {4, 400}, 120, true, Activation::relu);
  add_linear(table, {7, 121}, 83, false, Activation::none);
  add_linear(table, {65, 120}, 84, true, Activation::relu);

  table.refusals.insert(
      table.refusals.end(),
      {
          {[] {
             matmul(ones({2, 3}), ones({4, 5}));
           },
           "matmul: cannot multiply the shapes [2, 3] and [4, 5]"},
          {[] { matmul(ones({}), ones({1})); }, "matmul: cannot multiply the shapes [] and [1]"},
          {[] {
             matmul(ones({2, 1, 1}), ones({3, 1, 1}));
           },
           "matmul: the shapes [2] and [3] do not broadcast"},
          {[] {
             linear(ones({2, 3}), ones({5, 4}));
           },
           "linear: a weight of shape [5, 4] needs inputs of shape [..., 4], but got [2, 3]"},
          {[] {
             linear(ones({2, 3}), ones({3}));
           },
           "linear: the weight must be [out, in], but its shape is [3]"},
          {[] {
             linear(ones({2, 3}), ones({5, 3}), ones({3}));
           },
           "linear: a weight of shape [5, 3] needs a bias of shape [5], but got [3]"},
      });
}

}  // namespace mantissa::test
