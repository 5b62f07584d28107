#include <algorithm>
#include <map>

#include "functions/composites.h"

namespace mantissa {
namespace {

constexpr OpDef einsum_def{"einsum", PrecisionClass::lower, {Role::activation}, detail::is_product};

/// One character for each axis. Those of "..." are digits, which count from its last axis.
using Labels = std::string;

bool has_label(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Keep>
Labels labels_where(Labels labels, Keep keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

/// An equation that has been checked against its operands.
class Equation {
 public:
  Equation(std::string_view text, const detail::Tensors& operands) : text_(text) {
    const std::string compact = labels_where(text_, [](char letter) { return letter != ' '; });
    const size_t arrow = std::min(compact.find("->"), compact.size());
    const auto terms = static_cast<size_t>(std::ranges::count(compact.substr(0, arrow), ',')) + 1;
    if (terms != operands.size())
      refuse("has ", terms, " terms, but there are ", operands.size(), " operands");
    for (size_t start = 0; const Tensor& operand : operands) {
      const size_t end = std::min(compact.find(',', start), arrow);
      add_input(compact.substr(start, end - start), operand);
      start = end + 1;
    }
    output =
        arrow < compact.size() ? expanded(compact.substr(arrow + 2), widest_ellipsis_) : implicit_output();
    for (const char label : output) {
      if (!sizes.contains(label) || std::ranges::count(output, label) > 1)
        refuse("has ", label, " in its output twice, or in no input");
    }
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  }

  /// The labels that the output and the inputs from `first` on have.
  Labels needed_from(size_t first) const {
    Labels needed = output;
    for (size_t i = first; i < inputs.size(); ++i) needed += inputs[i];
    return needed;
  }

  /// Roughly: the axes that only one operand has count as if they were not summed first.
  double multiplications() const {
    double total = 0;
    for (size_t i = 1; i < inputs.size(); ++i) {
      double count = 1;
      for (const auto& entry : sizes) {
        const auto has_it = [&](const Labels& labels) { return has_label(labels, entry.first); };
        const bool is_met = std::any_of(inputs.begin(), inputs.begin() + static_cast<int>(i) + 1, has_it);
        if (is_met && has_it(needed_from(i))) count *= static_cast<double>(entry.second);
      }
      total += count;
    }
    return total;
  }

  std::vector<Labels> inputs;
  Labels output;
  std::map<char, int64_t> sizes;

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw Error("einsum: ", in_quotes(text_), " ", parts...);
  }

  Labels expanded(std::string term, int ellipsis_rank) const {
    const size_t place = term.find("...");
    if (place != Labels::npos) term.erase(place, 3);
    for (const char letter : term) {
      if ((letter | 0x20) < 'a' || (letter | 0x20) > 'z')
        refuse("may have only letters and one ... in each term");
    }
    for (int i = 0; place != Labels::npos && i < ellipsis_rank; ++i)
      term.insert(place, 1, static_cast<char>('0' + i));
    return term;
  }

  void add_input(const std::string& term, const Tensor& operand) {
    const int ellipsis_rank = operand.rank() - static_cast<int>(expanded(term, 0).size());
    const Labels& labels = inputs.emplace_back(expanded(term, ellipsis_rank));
    if (std::ssize(labels) != operand.rank())
      refuse("has the term ", in_quotes(term), " for an operand of shape ", operand.shape());
    widest_ellipsis_ = std::max(widest_ellipsis_, ellipsis_rank);
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const int64_t own = operand.size(axis),
                    twin = operand.size(static_cast<int64_t>(labels.find(labels[axis])));
      int64_t& size = sizes.try_emplace(labels[axis], own).first->second;
      if (own != twin || (size != own && size != 1 && own != 1))
        refuse("gives ", labels[axis] < 'A' ? "an axis of ..." : Labels(1, labels[axis]), " the sizes ",
               own != twin ? twin : size, " and ", own);
      if (own != 1) size = own;
    }
  }

  Labels implicit_output() const {
    Labels labels = expanded("...", widest_ellipsis_);
    const Labels given = needed_from(0);
    for (const auto& entry : sizes) {
      if (entry.first >= 'A' && std::ranges::count(given, entry.first) == 1) labels += entry.first;
    }
    return labels;
  }

  std::string text_;
  int widest_ellipsis_ = 0;
};

struct Term {
  Tensor tensor;
  Labels labels;

  Tensor in_order(const Labels& order) const {
    Axes axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return order == labels ? tensor : permute(tensor, axes);
  }

  Term summed_down_to(const Labels& kept) const {
    Axes axes;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (!has_label(kept, labels[axis])) axes.push_back(axis);
    }
    if (axes.empty()) return *this;
    return {sum(tensor, axes), labels_where(labels, [&](char label) { return has_label(kept, label); })};
  }
};

/// Takes the diagonal of the axes that share a label, and drops those that only broadcast.
Term with_distinct_labels(Term term, const Equation& equation) {
  for (int axis = term.tensor.rank() - 1; axis >= 0; --axis) {
    const char label = term.labels[axis];
    const int64_t size = term.tensor.size(axis);
    const auto twin = static_cast<int>(term.labels.find(label));
    if (size != equation.sizes.at(label)) {
      term.tensor = squeeze(term.tensor, axis);
    } else if (twin != axis) {
      const Tensor paired = permute(term.tensor, detail::moving_axis(term.tensor.rank(), axis, twin + 1));
      term.tensor = slice(flatten(paired, twin, twin + 1), twin, 0, size * size, size + 1);
    } else {
      continue;
    }
    term.labels.erase(axis, 1);
  }
  return term;
}

/// One batched product of matrices.
Term contracted(const Term& first, const Term& second, const Labels& kept, const Equation& equation) {
  const Term a = first.summed_down_to(kept + second.labels), b = second.summed_down_to(kept + first.labels);
  const Labels batch = labels_where(
      a.labels, [&](char label) { return has_label(b.labels, label) && has_label(kept, label); });
  const Labels summed = labels_where(a.labels, [&](char label) { return !has_label(kept, label); });
  const Labels rows = labels_where(a.labels, [&](char label) { return !has_label(b.labels, label); });
  const Labels columns = labels_where(b.labels, [&](char label) { return !has_label(a.labels, label); });
  const auto as_matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape shape{element_count(equation.shape_of(down)), element_count(equation.shape_of(across))};
    if (!batch.empty()) shape.insert(0, element_count(equation.shape_of(batch)));
    return reshape(term.in_order(batch + down + across), shape);
  };
  const Tensor left = as_matrices(a, rows, summed), right = as_matrices(b, summed, columns);
  const Labels labels = batch + rows + columns;
  return {reshape(summed.empty() ? left * right : matmul(left, right), equation.shape_of(labels)), labels};
}

Tensor evaluate(const Equation& equation, Inputs operands) {
  const auto term = [&](size_t i) {
    return with_distinct_labels({operands[i], equation.inputs[i]}, equation);
  };
  Term result = term(0);
  for (size_t i = 1; i < operands.size(); ++i)
    result = contracted(result, term(i), equation.needed_from(i + 1), equation);
  return result.summed_down_to(equation.output).in_order(equation.output);
}

}  // namespace

detail::OpList detail::einsum_ops() { return {&einsum_def}; }

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const Equation checked(equation, operands);
  // One operand makes no product, so nothing may narrow it.
  if (operands.size() == 1) return evaluate(checked, operands);
  return detail::dispatch_body(einsum_def, operands,
                               [checked](Inputs in) { return detail::Tensors{evaluate(checked, in)}; },
                               {{"multiplications", checked.multiplications()}})[0];
}

}  // namespace mantissa
