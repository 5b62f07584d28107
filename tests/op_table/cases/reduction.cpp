#include <algorithm>
#include <cmath>
#include <numeric>

#include "op_table/table.h"

namespace mantissa::test {
namespace {

using Terms = std::vector<double>;
using Reduce = Tensor (*)(const Tensor&, const ReducedAxes&, bool);

struct Setting {
  Shape shape;
  Axes axes;
  bool keepdim = false;
};

void add_reduction(Table& table, const char* op, Result result, Reduce run, double (*reference)(const Terms&),
                   const std::vector<Setting>& settings, Values values = Values::distinct) {
  for (const Setting& setting : settings) {
    const auto reduce_array = [=](const Arrays& a) {
      Shape kept;
      Shape dropped;
      for (int axis = 0; axis < setting.shape.size(); ++axis) {
        kept.push_back(setting.axes.contains(axis) ? 1 : setting.shape[axis]);
        if (!setting.axes.contains(axis)) dropped.push_back(setting.shape[axis]);
      }
      Array reduced = generate(kept, [&](const Index& i) { return reference(along(a[0], setting.axes, i)); });
      if (!setting.keepdim) reduced.shape = dropped;
      return reduced;
    };
    table.cases.push_back({op,
                           {{setting.shape, values}},
                           result,
                           [=](const Tensors& t) { return run(t[0], setting.axes, setting.keepdim); },
                           reduce_array});
  }
  table.refusals.push_back({[run] {
                              run(ones({2, 3}), 2, false);
                            },
                            std::string(op) + ": axis 2 is out of range for rank 2"});
  table.refusals.push_back({[run] {
                              run(ones({2, 3}), {1, -1}, false);
                            },
                            std::string(op) + ": axis 1 appears twice"});
}

double total(const Terms& terms) { return std::accumulate(terms.begin(), terms.end(), 0.0); }
double average(const Terms& terms) { return total(terms) / static_cast<double>(terms.size()); }

double squares_about(const Terms& terms, double centre) {
  double sum = 0;
  for (const double term : terms) sum += (term - centre) * (term - centre);
  return sum;
}

void add_softmax(Table& table, const char* op, Tensor (*run)(const Tensor&, int64_t),
                 double (*finish)(double)) {
  for (const Setting& setting : std::vector<Setting>{
           {{7}, {0}}, {{2, 5, 3}, {1}}, {{3, 67}, {1}}, {{0, 3}, {1}}, {{300, 19}, {1}}, {{3, 16}, {1}}}) {
    const auto reference = [=](const Arrays& a) {
      return generate(a[0].shape, [&](const Index& i) {
        double normaliser = 0;
        for (const double score : along(a[0], setting.axes, i)) normaliser += std::exp(score);
        return finish(std::exp(a[0](i)) / normaliser);
      });
    };
    table.cases.push_back(
        {op,
         {{setting.shape}},
         Result::floating_only,
         [=](const Tensors& t) { return run(t[0], setting.axes[0] - setting.shape.size()); },
         reference});
  }
  table.refusals.push_back(
      {[run] { run(ones({2}), 1); }, std::string(op) + ": axis 1 is out of range for rank 1"});
}

void add_cumsum(Table& table, const Shape& shape, int axis) {
  const auto reference = [=](const Arrays& a) {
    return generate(shape, [&](const Index& i) {
      const Terms lane = along(a[0], {axis}, i);
      return total({lane.begin(), lane.begin() + i[axis] + 1});
    });
  };
  table.cases.push_back(
      {"cumsum", {{shape}}, Result::summed, [=](const Tensors& t) { return cumsum(t[0], axis); }, reference});
}

void add_product_and_truth_cases(Table& table) {
  const std::vector<Setting> settings{
      {{2, 3, 2}, {0, 2}, true}, {{3, 7}, {1}}, {{0, 3}, {0}}, {{0, 3}, {1}}, {{}, {}}};
  // Coarse values have zeros, where a gradient by division would fail.
  for (const Values values : {Values::any, Values::coarse})
    add_reduction(
        table, "prod", Result::summed, prod,
        [](const Terms& t) { return std::accumulate(t.begin(), t.end(), 1.0, std::multiplies()); }, settings,
        values);
  const std::vector<Setting> pairs{{{9, 2}, {1}}, {{2, 1, 9}, {0, 1}, true}, {{0, 3}, {0}}};
  add_reduction(
      table, "any", Result::boolean, any,
      [](const Terms& t) { return std::ranges::count(t, 0.0) < std::ssize(t) ? 1.0 : 0.0; }, pairs,
      Values::coarse);
  add_reduction(
      table, "all", Result::boolean, all,
      [](const Terms& t) { return std::ranges::count(t, 0.0) == 0 ? 1.0 : 0.0; }, pairs, Values::coarse);
}

}  // namespace

void add_reduction_cases(Table& table) {
  const std::vector<Setting> small{
      {{2, 3, 4}, {0, 1, 2}}, {{2, 3, 4}, {1}, true}, {{2, 3, 4}, {0, 2}}, {{3, 37}, {1}}, {{0, 3}, {1}}};
  std::vector<Setting> large = small;
  large.insert(large.end(),
               {{{3, 2500}, {1}}, {{300, 230}, {0}}, {{5, 1100}, {0}}, {{530, 16}, {0}}, {{3, 40}, {1}}});
  std::vector<Setting> degenerate = large;
  degenerate.insert(degenerate.end(), {{{}, {}}, {{0, 3}, {0}}, {{2, 3}, {}}});

  add_reduction(table, "sum", Result::summed, sum, total, degenerate);
  add_reduction(table, "mean", Result::floating, mean, average, degenerate);
  add_reduction(
      table, "norm", Result::floating, norm, [](const Terms& t) { return std::sqrt(squares_about(t, 0)); },
      degenerate);
  add_reduction(
      table, "var", Result::floating,
      [](const Tensor& x, const ReducedAxes& axes, bool keepdim) {
        return var(x, axes, {.keepdim = keepdim});
      },
      [](const Terms& t) { return squares_about(t, average(t)) / static_cast<double>(t.size() - 1); }, large);
  add_reduction(
      table, "var", Result::floating,
      [](const Tensor& x, const ReducedAxes& axes, bool keepdim) {
        return var(x, axes, {0, keepdim});
      },
      [](const Terms& t) { return squares_about(t, average(t)) / static_cast<double>(t.size()); }, small);
  const auto log_of_exponentials = [](const Terms& t) {
    return std::log(
        std::accumulate(t.begin(), t.end(), 0.0, [](double sum, double x) { return sum + std::exp(x); }));
  };
  add_reduction(table, "logsumexp", Result::floating, logsumexp, log_of_exponentials, degenerate);
  add_reduction(
      table, "amax", Result::same, amax, [](const Terms& t) { return std::ranges::max(t); }, small);
  add_reduction(
      table, "amin", Result::same, amin, [](const Terms& t) { return std::ranges::min(t); }, small);
  add_reduction(
      table, "argmax", Result::index, argmax,
      [](const Terms& t) { return static_cast<double>(std::ranges::max_element(t) - t.begin()); }, large);
  add_reduction(
      table, "argmin", Result::index, argmin,
      [](const Terms& t) { return static_cast<double>(std::ranges::min_element(t) - t.begin()); }, large);
  table.refusals.push_back({[] {
                              amax(ones({0, 3}), 0);
                            },
                            "amax: cannot reduce an empty axis of the shape [0, 3]"});

  add_product_and_truth_cases(table);
  add_cumsum(table, {37}, 0);
  add_cumsum(table, {2, 5, 70}, 1);
  add_cumsum(table, {3, 0}, 1);

  add_softmax(table, "softmax", softmax, [](double p) { return p; });
  add_softmax(table, "log_softmax", log_softmax, [](double p) { return std::log(p); });
}

}  // namespace mantissa::test
