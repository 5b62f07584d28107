#include <cmath>

#include "op_table/table.h"
#include "support/reference_rounding.h"

namespace mantissa::test {
namespace {

void add_quantize(Table& table, const Shape& shape, const Quantizer& quantizer, int axis) {
  const ops::BlockAxes axes{axis, axis == 0 ? 1 : axis - 1};
  // The table's inputs are multiples of 1/128. Adding back what is beyond that gives the straight-through
  // slope.
  const auto reference = [=](const Arrays& a) {
    const Array base = generate(shape, [&](const Index& i) { return std::round(a[0](i) * 128) / 128; });
    const Array rounded = reference_quantize(base, quantizer, axes);
    return generate(shape, [&](const Index& i) { return rounded(i) + (a[0](i) - base(i)); });
  };
  table.cases.push_back({"quantize",
                         {{shape}},
                         Result::floating_only,
                         [=](const Tensors& t) { return quantize(t[0], quantizer, axis); },
                         reference});
}

}  // namespace

void add_quantize_cases(Table& table) {
  const NumberFormat e2m1 = NumberFormat::parse("e2m1");
  add_quantize(table, {3, 5}, {e2m1}, 1);
  add_quantize(table, {}, {.format = e2m1, .scaling = Scaling::tensor, .margin = 1}, 0);
  add_quantize(table, {0, 4}, {.format = e2m1, .scaling = Scaling::row}, 1);
  add_quantize(table, {30, 70}, {.format = e2m1, .scaling = Scaling::tensor}, 1);
  add_quantize(table, {3, 400}, {.format = e2m1, .scaling = Scaling::row}, 1);
  for (const int axis : {0, 1, 2}) {
    add_quantize(table, {3, 4, 2}, {.format = e2m1, .scaling = Scaling::row}, axis);
    for (const std::string_view word : scale_format_names.words) {
      const int64_t rows = word == "ocp" ? 1 : 2;
      add_quantize(table, {3, 5, 3},
                   {.format = e2m1,
                    .scaling = Scaling::block,
                    .block_rows = rows,
                    .block_length = 2,
                    .scale_format = scale_format_names.parse(word)},
                   axis);
    }
  }
  table.refusals.insert(
      table.refusals.end(),
      {{[=] { quantize(ones({2}), {e2m1}, 1); }, "quantize: axis 1 is out of range"},
       {[=] { quantize(ones({2}), {.format = e2m1, .scaling = Scaling::block, .block_length = 0}); },
        "a block's sides"},
       {[=] { quantize(ones({2}), {.format = e2m1, .scaling = Scaling::tensor, .history = 4}); },
        "needs a recipe"}});
}

}  // namespace mantissa::test
