#include <algorithm>
#include <numeric>

#include "op_table/table.h"
#include "support/checks.h"

namespace mantissa::test {
namespace {

Index with(Index index, int axis, double place) {
  index[axis] = static_cast<int64_t>(place);
  return index;
}

void add_gather_case(Table& table, const Shape& x, int axis, const Shape& index) {
  const auto reference = [=](const Arrays& a) {
    return generate(index, [&](const Index& i) { return a[0](with(i, axis, a[1](i))); });
  };
  table.cases.push_back({"gather",
                         {{x}, {index, Values::labels}},
                         Result::same,
                         [=](const Tensors& t) { return gather(t[0], axis - x.size(), t[1]); },
                         reference});
}

void add_scatter_cases(Table& table, const Shape& x, int axis, const Shape& index, const Shape& source) {
  for (const bool adds : {true, false}) {
    const auto reference = [=](const Arrays& a) {
      Array totals = a[0];
      const Strides strides = packed_strides(x, Axes::iota(x.size()));
      for_each_index(index, [&](const Index& i) {
        const Index target = with(i, axis, a[1](i));
        double& element =
            totals.values[std::inner_product(target.begin(), target.end(), strides.begin(), int64_t{0})];
        element = a[2](i) + (adds ? element : 0);
      });
      return totals;
    };
    table.cases.push_back({adds ? "scatter_add" : "scatter",
                           {{x}, {index, Values::labels}, {source}},
                           Result::same,
                           [=](const Tensors& t) {
                             return adds ? scatter_add(t[0], axis, t[1], t[2])
                                         : scatter(t[0], axis, t[1], t[2]);
                           },
                           reference});
  }
}

void add_index_select_case(Table& table, const Shape& x, int axis, int64_t count) {
  const auto reference = [=](const Arrays& a) {
    return generate(with(x, axis, static_cast<double>(count)),
                    [&](const Index& i) { return a[0](with(i, axis, a[1]({i[axis]}))); });
  };
  table.cases.push_back({"index_select",
                         {{x}, {{count}, Values::labels}},
                         Result::same,
                         [=](const Tensors& t) { return index_select(t[0], axis, t[1]); },
                         reference});
}

void add_label_cases(Table& table) {
  table.cases.push_back({"one_hot",
                         {{{2, 3}, Values::labels}},
                         Result::index,
                         [](const Tensors& t) { return one_hot(t[0], 5); },
                         [](const Arrays& a) {
                           return generate({2, 3, 5}, [&](const Index& i) {
                             return a[0]({i[0], i[1]}) == static_cast<double>(i[2]) ? 1 : 0;
                           });
                         }});
  // With one weight above zero in each row, there is only one thing to draw.
  table.cases.push_back(
      {"multinomial",
       {{{9}, Values::labels}},
       Result::index,
       [](const Tensors& t) { return multinomial(one_hot(t[0], 5), 3, /*replacement=*/true); },
       [](const Arrays& a) {
         return generate({9, 3}, [&](const Index& i) { return a[0]({i[0]}); });
       }});
  table.cases.push_back({"masked_fill",
                         {{{2, 3, 4}}, {{3, 1}, Values::mask}},
                         Result::same,
                         [](const Tensors& t) { return masked_fill(t[0], t[1], 3); },
                         [](const Arrays& a) {
                           return generate(a[0].shape,
                                           [&](const Index& i) { return a[1](i) != 0 ? 3 : a[0](i); });
                         }});
}

void add_selection_refusals(Table& table) {
  const auto x = [] { return here(ones({3})); };
  const auto refuse = [&](const char* message, const std::function<void()>& call) {
    table.refusals.push_back({call, message});
  };
  refuse("the index 3 at position 1 is out of range", [=] { index_select(x(), 0, labels({0, 3})); });
  refuse("index_select: the index -1 at position 0", [] {
    index_select(ones({3, 8}), 0, Tensor::from<int64_t>({-1}));
  });
  refuse("index_select: the index must be a vector",
         [=] { index_select(x(), 0, unsqueeze(labels({0}), 0)); });
  refuse("scatter: the index 4 at position 0", [] { scatter(ones({3}), 0, Tensor::from<int64_t>({4}), 1); });
  refuse("one_hot: the index 2 at position 2", [] { one_hot(arange(3), 2); });
  refuse("masked_fill: the mask must be bool", [=] { masked_fill(x(), x(), 0); });
  refuse("masked_fill: the mask of shape [3, 1] is larger than the input",
         [=] { masked_fill(x(), unsqueeze(x(), 1) > 0, 0); });
  refuse("topk: cannot take 4 values along axis -1 of the shape [3]", [=] { topk(x(), 4); });
  refuse("multinomial: a weight is negative or not finite", [=] { multinomial(-x(), 1); });
  refuse("multinomial: each row needs at least 1 weight above zero", [=] { multinomial(0 * x(), 2, true); });
  refuse("multinomial: each row needs at least 4 weights above zero", [=] { multinomial(x(), 4); });
  refuse("chunk: the number of parts must be positive", [=] { chunk(x(), 0); });
}

/// The indices meet ties, which must keep their order. The values meet none, which would be kinks.
void add_sort_cases(Table& table, const Shape& x, int axis, bool descending) {
  const auto order = [=](const Arrays& a) {
    return generate(x, [&](const Index& i) {
      const std::vector<double> lane = along(a[0], {axis}, i);
      std::vector<int> places(lane.size());
      std::iota(places.begin(), places.end(), 0);
      std::ranges::stable_sort(
          places, [&](int p, int q) { return descending ? lane[p] > lane[q] : lane[p] < lane[q]; });
      return places[i[axis]];
    });
  };
  const auto values = [=](const Arrays& a) {
    const Array places = order(a);
    return generate(x, [&](const Index& i) { return a[0](with(i, axis, places(i))); });
  };
  table.cases.push_back({"sort",
                         {{x, Values::distinct}},
                         Result::same,
                         [=](const Tensors& t) { return sort(t[0], axis, descending).values; },
                         values});
  table.cases.push_back({"sort",
                         {{x, Values::coarse}},
                         Result::index,
                         [=](const Tensors& t) { return sort(t[0], axis, descending).indices; },
                         order});
  table.cases.push_back({"argsort",
                         {{x, Values::coarse}},
                         Result::index,
                         [=](const Tensors& t) { return argsort(t[0], axis, descending); },
                         order});
  const int64_t k = (x[axis] + 1) / 2;
  if (k == 0) return;
  const auto first_of = [=](const Array& sorted) {
    return generate(with(x, axis, static_cast<double>(k)), sorted);
  };
  table.cases.push_back({"topk",
                         {{x, Values::distinct}},
                         Result::same,
                         [=](const Tensors& t) { return topk(t[0], k, axis, descending).values; },
                         [=](const Arrays& a) { return first_of(values(a)); }});
  table.cases.push_back({"topk",
                         {{x, Values::coarse}},
                         Result::index,
                         [=](const Tensors& t) { return topk(t[0], k, axis, descending).indices; },
                         [=](const Arrays& a) { return first_of(order(a)); }});
}

void add_splitting_cases(Table& table) {
  const auto swap_parts = [](const Tensors& t) {
    const Tensors parts = split(t[0], 3, -1);
    return cat({parts[2], parts[0], parts[0]}, 1);
  };
  table.cases.push_back({"slice", {{{2, 7}}}, Result::same, swap_parts, [](const Arrays& a) {
                           return generate({2, 7}, [&](const Index& i) {
                             return a[0]({i[0], i[1] == 0 ? 6 : (i[1] - 1) % 3});
                           });
                         }});
  table.cases.push_back(
      {"slice",
       {{{7}}},
       Result::same,
       [](const Tensors& t) { return chunk(t[0], 3).at(1); },
       [](const Arrays& a) { return generate({3}, [&](const Index& i) { return a[0]({i[0] + 3}); }); }});
  table.cases.push_back({"slice",
                         {{{3, 4}}},
                         Result::same,
                         [](const Tensors& t) { return stack(unbind(t[0], 1)); },
                         [](const Arrays& a) {
                           return generate({4, 3}, [&](const Index& i) { return a[0]({i[1], i[0]}); });
                         }});
}

}  // namespace

void add_indexing_cases(Table& table) {
  add_gather_case(table, {4}, 0, {9});
  add_gather_case(table, {3, 5, 4}, 1, {2, 7, 3});
  add_gather_case(table, {4, 3}, 0, {0, 3});
  add_gather_case(table, {90, 6}, 1, {90, 130});
  add_scatter_cases(table, {4}, 0, {11}, {11});
  add_scatter_cases(table, {3, 5, 4}, 1, {2, 7, 3}, {3, 8, 3});
  add_scatter_cases(table, {4, 3}, 0, {0, 3}, {0, 3});
  add_scatter_cases(table, {90, 6}, 1, {90, 130}, {90, 130});
  add_sort_cases(table, {37}, 0, false);
  add_sort_cases(table, {2, 11, 3}, 1, true);
  add_sort_cases(table, {3, 1}, 1, false);
  add_sort_cases(table, {0, 2}, 0, true);
  add_sort_cases(table, {70, 16}, 1, false);
  add_splitting_cases(table);
  add_index_select_case(table, {4}, 0, 7);
  add_index_select_case(table, {2, 5, 3}, 1, 6);
  add_index_select_case(table, {2, 4, 3, 2}, 1, 5);
  add_index_select_case(table, {4, 9}, 0, 0);
  add_label_cases(table);
  add_selection_refusals(table);

  const auto x = [] { return here(ones({3})); };
  table.refusals.insert(
      table.refusals.end(),
      {{[=] {
          gather(x(), 0, labels({0, 3}));
        },
        "gather: the index 3 at position 1 is out of range for an axis of size 3"},
       {[=] {
          scatter_add(x(), 0, labels({1, 1, -1}), x());
        },
        "scatter_add: the index -1 at position 2 is out of range"},
       {[] { gather(here(ones({0})), 0, labels({0})); }, "gather: the index 0 at position 0 is out of range"},
       {[=] { gather(x(), 0, x()); }, "gather: needs an integer index, but got f32"},
       {[=] { gather(unsqueeze(x(), 0), 1, labels({0})); },
        "gather: the index must have the rank of the shape [1, 3]"},
       {[=] {
          scatter_add(x(), 0, labels({0, 0, 0, 0}), x());
        },
        "needs a source at least as large, but got [3]"},
       {[=] {
          split(x(), {1, 1});
        },
        "split: the sizes must not be negative, and must add up to axis 0 of the shape [3]"},
       {[=] { split(x(), 0); }, "split: the size of a part must be positive, but is 0"}});
}

}  // namespace mantissa::test
