#include <cmath>

#include "op_table/table.h"
#include "support/checks.h"

namespace mantissa::test {
namespace {

Array reduced(const Array& terms, Reduction reduction, double divisor) {
  if (reduction == Reduction::none) return terms;
  double sum = 0;
  for (const double term : terms.values) sum += term;
  return {{}, {reduction != Reduction::sum && sum != 0 ? sum / divisor : sum}};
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

void add_linear_loss(Table& table, const Shape& x, int64_t classes, bool has_bias,
                     const CrossEntropyOptions& options) {
  const Shape rows = x.slice(0, x.size() - 1);
  std::vector<Input> inputs{{x}, {{classes, x.back()}}, {rows, Values::labels}};
  if (has_bias) inputs.push_back({{classes}});
  const auto run = [=](const Tensors& t) {
    return linear_cross_entropy(
        t[0], t[1], t[2],
        {has_bias ? t[3] : Tensor(), options.ignore_index, options.reduction, options.label_smoothing});
  };
  const auto reference = [=](const Arrays& a) {
    const Array logits = generate({element_count(rows), classes}, [&](const Index& i) {
      double sum = has_bias ? a[3]({i[1]}) : 0;
      for (int64_t k = 0; k < x.back(); ++k) sum += a[0].values[i[0] * x.back() + k] * a[1]({i[1], k});
      return sum;
    });
    Array loss = classification({logits, {{element_count(rows)}, a[2].values}}, true, options);
    if (options.reduction == Reduction::none) loss.shape = rows;
    return loss;
  };
  // The logits have the operands' dtype, as those of linear() do.
  table.cases.push_back({"linear_cross_entropy", inputs, Result::f32_only, run, reference, 1});
}

void add_soft_targets(Table& table, Reduction reduction) {
  constexpr double smoothing = 0.1;
  const auto reference = [=](const Arrays& a) {
    const Array terms = generate({3, 2}, [&](const Index& row) {
      double normaliser = 0, loss = 0;
      for (const double score : along(a[0], {1}, {row[0], 0, row[1]})) normaliser += std::exp(score);
      for (int64_t label = 0; label < 4; ++label) {
        const Index place{row[0], label, row[1]};
        loss -= a[2]({label}) * ((1 - smoothing) * a[1](place) + smoothing / 4) *
                (a[0](place) - std::log(normaliser));
      }
      return loss;
    });
    return reduced(terms, reduction, 6);
  };
  table.cases.push_back({"cross_entropy",
                         {{{3, 4, 2}}, {{3, 4, 2}, Values::positive}, {{4}, Values::constant}},
                         Result::floating_only,
                         [=](const Tensors& t) {
                           // Integers of this shape would be refused as labels, before the logits were.
                           const Tensor targets = is_floating(t[1].dtype()) ? t[1] : select(t[1], 1, 0);
                           return cross_entropy(
                               t[0], targets,
                               {.weight = t[2], .reduction = reduction, .label_smoothing = smoothing});
                         },
                         reference});
}

void add_pointwise_losses(Table& table, Reduction reduction) {
  using T = const Tensors&;
  using A = const Arrays&;
  using I = const Index&;
  const auto add = [&](const char* op, const std::vector<Input>& others, const std::function<Tensor(T)>& run,
                       double (*term)(A, I)) {
    std::vector<Input> inputs{{{3, 5}}};
    inputs.insert(inputs.end(), others.begin(), others.end());
    table.cases.push_back({op, inputs, Result::floating_only, run, [=](A a) {
                             return reduced(generate({3, 5}, [&](I i) { return term(a, i); }), reduction,
                                            reduction == Reduction::mean ? 15 : 3);
                           }});
  };
  // Positive values lie between the others, so no error is zero.
  const Input any{{3, 5}}, positive{{3, 5}, Values::positive};
  add(
      "mse_loss", {any}, [=](T t) { return mse_loss(t[0], t[1], reduction); },
      [](A a, I i) { return std::pow(a[0](i) - a[1](i), 2); });
  add(
      "l1_loss", {positive}, [=](T t) { return l1_loss(t[0], t[1], reduction); },
      [](A a, I i) { return std::abs(a[0](i) - a[1](i)); });
  add(
      "huber_loss", {positive},
      [=](T t) {
        return huber_loss(t[0], t[1], {reduction, 0.7});
      },
      [](A a, I i) {
        const double error = std::abs(a[0](i) - a[1](i));
        return error < 0.7 ? error * error / 2 : 0.7 * (error - 0.35);
      });
  add(
      "binary_cross_entropy_with_logits", {positive, {{3, 1}, Values::constant}, {{5}, Values::constant}},
      [=](T t) {
        return binary_cross_entropy_with_logits(t[0], t[1], {t[2], reduction, t[3]});
      },
      [](A a, I i) {
        const double p = 1 / (1 + std::exp(-a[0](i)));
        return -a[2](i) * (a[3](i) * a[1](i) * std::log(p) + (1 - a[1](i)) * std::log(1 - p));
      });
  add(
      "kl_div", {positive}, [=](T t) { return kl_div(t[0], t[1], {reduction}); },
      [](A a, I i) { return a[1](i) * (std::log(a[1](i)) - a[0](i)); });
  add(
      "kl_div", {any},
      [=](T t) {
        return kl_div(t[0], t[1], {reduction, /*log_target=*/true});
      },
      [](A a, I i) { return std::exp(a[1](i)) * (a[1](i) - a[0](i)); });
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
          {[=] { cross_entropy(scores, targets, {.reduction = Reduction::batchmean}); },
           "cross_entropy: takes no batchmean"},
          {[] {
             cross_entropy(ones({2, 1}), zeros({2, 1}, {DType::i64}));
           },
           "need integer targets of shape [2]"},
          {[=] { cross_entropy(scores, scores, {.ignore_index = 0}); },
           "targets that are probabilities take no ignore_index"},
          {[=] {
             linear_cross_entropy(ones({2, 3}), ones({4, 3}), arange(3));
           },
           "but got [2, 3], [4, 3] and [3]"},
          {[=] { huber_loss(scores, scores, {.delta = 0}); }, "huber_loss: delta must be positive"},
          {[=] {
             binary_cross_entropy_with_logits(scores, scores, {.pos_weight = ones({4, 1, 1})});
           },
           "the weight of shape [4, 1, 1] is larger than the input"},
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
    add_soft_targets(table, reduction);
    add_linear_loss(table, {2, 5, 3}, 6, false, {.reduction = reduction});
    add_linear_loss(table, {9, 2}, 5, true,
                    {.ignore_index = 2, .reduction = reduction, .label_smoothing = 0.2});
    add_pointwise_losses(table, reduction);
  }
  add_pointwise_losses(table, Reduction::batchmean);
  add_classification(table, {5, 8}, false, {.ignore_index = 2, .reduction = Reduction::none});
  add_classification(table, {5, 67}, false, {.ignore_index = 2, .label_smoothing = 0.1});
  add_classification(table, {7}, false, {});
  add_classification(table, {0, 4}, false, {});
  add_classification(table, {150, 70}, true, {.reduction = Reduction::none, .label_smoothing = 0.1});
  add_linear_loss(table, {0, 3}, 4, true, {});
  add_linear_loss(table, {2}, 4, false, {});
  add_loss_refusals(table);
}

}  // namespace mantissa::test
