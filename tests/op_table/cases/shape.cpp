#include "op_table/table.h"

namespace mantissa::test {
namespace {

using Move = Tensor (*)(const Tensor&);

/// The values keep their row-major order.
void add_relabelling(Table& table, const char* op, const Shape& from, const Shape& to, Move run,
                     Result result = Result::same) {
  table.cases.push_back({op,
                         {{from}},
                         result,
                         [run](const Tensors& t) { return run(t[0]); },
                         [to](const Arrays& a) {
                           return Array{to, a[0].values};
                         }});
}

/// Each element comes from the place that `source` gives.
void add_gather(Table& table, const char* op, const Shape& from, const Shape& to, Move run,
                Index (*source)(const Index&)) {
  table.cases.push_back(
      {op,
       {{from}},
       Result::same,
       [run](const Tensors& t) { return run(t[0]); },
       [=](const Arrays& a) { return generate(to, [&](const Index& i) { return a[0](source(i)); }); }});
}

void add_shape_refusals(Table& table) {
  table.refusals.insert(table.refusals.end(),
                        {
                            {[] {
                               reshape(ones({2, 3}), {4, -1});
                             },
                             "reshape: cannot turn the shape [2, 3] into [4, -1]"},
                            {[] {
                               reshape(ones({2, 3}), {-1, -1});
                             },
                             "reshape: the -1 in [-1, -1] is ambiguous"},
                            {[] {
                               flatten(ones({2, 3}), 1, 0);
                             },
                             "flatten: axis 1 comes after axis 0"},
                            {[] {
                               squeeze(ones({2, 3}), 0);
                             },
                             "squeeze: axis 0 of the shape [2, 3] does not have size 1"},
                            {[] { unsqueeze(ones(Shape::filled(8, 1)), 0); }, "a tensor has at most 8 axes"},
                            {[] {
                               permute(ones({2, 3}), {0});
                             },
                             "permute: the order [0] must name every axis of the shape [2, 3]"},
                            {[] {
                               permute(ones({2, 3}), {0, 0});
                             },
                             "permute: axis 0 appears twice"},
                            {[] {
                               broadcast_to(ones({2, 3}), {3});
                             },
                             "broadcast_to: cannot stretch the shape [2, 3] to [3]"},
                            {[] {
                               slice(ones({2, 3}), 0, 0, 2, 0);
                             },
                             "slice: the step must be positive, but is 0"},
                            {[] {
                               select(ones({2, 3}), 1, 3);
                             },
                             "select: index 3 is out of range for axis 1 of the shape [2, 3]"},
                            {[] { cat({}); }, "cat: needs at least one tensor"},
                            {[] {
                               cat({ones({2, 3}), ones({2, 4})});
                             },
                             "cat: the shapes [2, 3] and [2, 4] may differ only in axis 0"},
                            {[] {
                               stack({ones({2}), ones({3})});
                             },
                             "stack: the shapes [2] and [3] differ"},
                        });
}

}  // namespace

void add_shape_cases(Table& table) {
  add_relabelling(table, "reshape", {2, 3, 4}, {4, 6}, [](const Tensor& x) { return reshape(x, {4, -1}); });
  add_relabelling(table, "reshape", {0, 3}, {3, 0, 2}, [](const Tensor& x) { return reshape(x, {3, 0, 2}); });
  add_relabelling(table, "reshape", {3, 16, 5, 5}, {3, 400}, [](const Tensor& x) { return flatten(x, 1); });
  add_relabelling(table, "reshape", {}, {1}, [](const Tensor& x) { return flatten(x); });
  add_relabelling(table, "reshape", {2, 1, 3}, {2, 3, 1},
                  [](const Tensor& x) { return unsqueeze(squeeze(x, 1), -1); });
  add_relabelling(table, "clone", {2, 3, 4}, {2, 3, 4}, clone);
  add_relabelling(table, "to_device", {2, 3, 4}, {2, 3, 4},
                  [](const Tensor& x) { return to_device(to_device(x, Device::cpu), x.device()); });
  add_relabelling(table, "clone", {37, 41}, {37, 41}, contiguous);
  add_relabelling(
      table, "cast", {3, 11}, {3, 11}, [](const Tensor& x) { return cast(x, DType::f32); }, Result::f32);

  add_gather(
      table, "permute", {2, 3, 4}, {4, 2, 3},
      [](const Tensor& x) {
        return permute(x, {-1, 0, 1});
      },
      [](const Index& i) {
        return Index{i[1], i[2], i[0]};
      });
  add_gather(
      table, "permute", {2, 3, 4}, {4, 3, 2}, [](const Tensor& x) { return transpose(x, 0, -1); },
      [](const Index& i) {
        return Index{i[2], i[1], i[0]};
      });
  add_gather(
      table, "broadcast_to", {3, 1}, {2, 3, 4},
      [](const Tensor& x) {
        return broadcast_to(x, {2, 3, 4});
      },
      [](const Index& i) {
        return Index{i[1], 0};
      });
  add_gather(
      table, "slice", {2, 9}, {2, 3}, [](const Tensor& x) { return slice(x, 1, 1, -1, 3); },
      [](const Index& i) {
        return Index{i[0], 1 + 3 * i[1]};
      });
  add_gather(
      table, "slice", {4, 2}, {2, 2}, [](const Tensor& x) { return slice(x, 0, -2, 100); },
      [](const Index& i) {
        return Index{2 + i[0], i[1]};
      });
  add_gather(
      table, "slice", {4, 2}, {0, 2}, [](const Tensor& x) { return slice(x, 0, 3, 1); },
      [](const Index& i) { return i; });
  add_gather(
      table, "slice", {2, 3, 4}, {2, 4}, [](const Tensor& x) { return select(x, 1, -1); },
      [](const Index& i) {
        return Index{i[0], 2, i[1]};
      });

  table.cases.push_back({"cat",
                         {{{2, 1, 3}}, {{2, 0, 3}}, {{2, 4, 3}}},
                         Result::same,
                         [](const Tensors& t) { return cat(t, -2); },
                         [](const Arrays& a) {
                           return generate({2, 5, 3}, [&](const Index& i) {
                             return i[1] == 0 ? a[0](i) : a[2]({i[0], i[1] - 1, i[2]});
                           });
                         }});
  table.cases.push_back({"cat",
                         {{{2, 3}}, {{2, 3}}},
                         Result::same,
                         [](const Tensors& t) { return stack(t, 1); },
                         [](const Arrays& a) {
                           return generate({2, 2, 3}, [&](const Index& i) { return a[i[1]]({i[0], i[2]}); });
                         }});
  add_shape_refusals(table);
}

}  // namespace mantissa::test
