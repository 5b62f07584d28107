#include <cmath>

#include "op_table/table.h"
#include "support/checks.h"

namespace mantissa::test {
namespace {

Array reduced(const Array& terms, Reduction reduction, double divisor) {
  if (reduction == Reduction::none) return terms;
  double sum = 0;
  for (const double term : terms.values) sum += term;
  return {{}, {reduction == Reduction::mean && sum != 0 ? sum / divisor : sum}};
}

Array classification(const Arrays& a, bool from_logits, const CrossEntropyOptions& options) {
  const int class_axis = a[0].shape.size() == 1 ? 0 : 1;
  const auto weight = [&](size_t label) { return a.size() > 2 ? a[2].values[label] : 1; };
  double total_weight = 0;
  const Array terms = generate(a[1].shape, [&](const Index& row) {
    const auto target = static_cast<size_t>(a[1](row));
    if (static_cast<int64_t>(target) == options.ignore_index) return 0.0;
    total_weight += weight(target);
    Index place = row;
    place.insert(class_axis, 0);
    const std::vector<double> scores = along(a[0], {class_axis}, place);
    double normaliser = 0;
    for (const double score : scores) normaliser += std::exp(score);
    double loss = 0;
    for (size_t label = 0; label < scores.size(); ++label) {
      const double share = (label == target ? 1 - options.label_smoothing : 0) +
                           options.label_smoothing / static_cast<double>(scores.size());
      loss -= share * weight(label) * (scores[label] - (from_logits ? std::log(normaliser) : 0));
    }
    return loss;
  });
  return reduced(terms, options.reduction, total_weight);
}

void add_classification(Table& table, const Shape& scores, bool weighted,
                        const CrossEntropyOptions& options) {
  const int class_axis = scores.size() == 1 ? 0 : 1;
  Shape rows = scores;
  rows.erase(class_axis);
  std::vector<Input> inputs{{scores}, {rows, Values::labels}};
  if (weighted) inputs.push_back({{scores[class_axis]}, Values::constant});
  const auto weight = [weighted](const Tensors& t) { return weighted ? t[2] : Tensor(); };

  table.cases.push_back({"cross_entropy", inputs, Result::floating_only,
                         [=](const Tensors& t) {
                           return cross_entropy(
                               t[0], t[1],
                               {weight(t), options.ignore_index, options.reduction, options.label_smoothing});
                         },
                         [=](const Arrays& a) { return classification(a, true, options); }});
  if (options.label_smoothing != 0) return;
  table.cases.push_back({"nll_loss", inputs, Result::floating_only,
                         [=](const Tensors& t) {
                           return nll_loss(t[0], t[1], {weight(t), options.ignore_index, options.reduction});
                         },
                         [=](const Arrays& a) { return classification(a, false, options); }});
}

void add_loss_refusals(Table& table) {
  const Tensor scores = ones({2, 3});
  const Tensor targets = Tensor::from<int64_t>({0, 3});
  table.refusals.insert(
      table.refusals.end(),
      {
          {[=] { cross_entropy(here(scores), here(targets)); },
           "the target 3 at position 1 is not one of the 3 classes"},
          {[=] { cross_entropy(scores, ones({2})); },
           "cross_entropy: scores of shape [2, 3] need integer targets of shape [2], but got f32"},
          {[=] { nll_loss(scores, arange(3)); },
           "nll_loss: scores of shape [2, 3] need integer targets of shape [2], but got i64 of shape [3]"},
          {[=] { cross_entropy(scores, targets, {.weight = ones({2})}); },
           "cross_entropy: there are 3 classes, but their weights have the shape [2]"},
          {[=] { cross_entropy(scores, targets, {.label_smoothing = 1.5}); },
           "the label smoothing must be from 0 to 1, but is 1.5"},
          {[] {
             mse_loss(ones({2, 1}), ones({2}));
           },
           "mse_loss: the predictions have the shape [2, 1], but the targets have [2]"},
      });
}

}  // namespace

void add_loss_cases(Table& table) {
  for (const Reduction reduction : {Reduction::none, Reduction::mean, Reduction::sum}) {
    add_classification(table, {6, 4}, false, {.reduction = reduction});
    add_classification(table, {9, 5}, true, {.ignore_index = 2, .reduction = reduction});
    add_classification(table, {9, 5}, true,
                       {.ignore_index = 1, .reduction = reduction, .label_smoothing = 0.2});
    add_classification(table, {2, 4, 3, 2}, false, {.reduction = reduction, .label_smoothing = 0.1});
    table.cases.push_back(
        {"mse_loss",
         {{{3, 5}}, {{3, 5}}},
         Result::floating_only,
         [=](const Tensors& t) { return mse_loss(t[0], t[1], reduction); },
         [=](const Arrays& a) {
           return reduced(
               generate(a[0].shape, [&](const Index& i) { return std::pow(a[0](i) - a[1](i), 2); }),
               reduction, 15);
         }});
  }
  add_classification(table, {5, 8}, false, {.ignore_index = 2, .reduction = Reduction::none});
  add_classification(table, {5, 67}, false, {.ignore_index = 2, .label_smoothing = 0.1});
  add_classification(table, {7}, false, {});
  add_classification(table, {0, 4}, false, {});
  add_classification(table, {150, 70}, true, {.reduction = Reduction::none, .label_smoothing = 0.1});
  add_loss_refusals(table);
}

}  // namespace mantissa::test
