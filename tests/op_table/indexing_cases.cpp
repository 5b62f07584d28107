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

void add_scatter_case(Table& table, const Shape& x, int axis, const Shape& index, const Shape& source) {
  const auto reference = [=](const Arrays& a) {
    Array totals = a[0];
    const Strides strides = packed_strides(x, Axes::iota(x.size()));
    for_each_index(index, [&](const Index& i) {
      const Index target = with(i, axis, a[1](i));
      totals.values[std::inner_product(target.begin(), target.end(), strides.begin(), int64_t{0})] += a[2](i);
    });
    return totals;
  };
  table.cases.push_back({"scatter_add",
                         {{x}, {index, Values::labels}, {source}},
                         Result::same,
                         [=](const Tensors& t) { return scatter_add(t[0], axis, t[1], t[2]); },
                         reference});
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
  add_scatter_case(table, {4}, 0, {11}, {11});
  add_scatter_case(table, {3, 5, 4}, 1, {2, 7, 3}, {3, 8, 3});
  add_scatter_case(table, {4, 3}, 0, {0, 3}, {0, 3});
  add_scatter_case(table, {90, 6}, 1, {90, 130}, {90, 130});
  add_sort_cases(table, {37}, 0, false);
  add_sort_cases(table, {2, 11, 3}, 1, true);
  add_sort_cases(table, {3, 1}, 1, false);
  add_sort_cases(table, {0, 2}, 0, true);
  add_sort_cases(table, {70, 16}, 1, false);
  add_splitting_cases(table);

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
