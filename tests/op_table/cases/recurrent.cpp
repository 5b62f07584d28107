#include "op_table/table.h"

namespace mantissa::test {
namespace {

struct RecurrentSetting {
  bool is_lstm;
  int64_t steps, batch, features, width;
  bool reverse = false;
  /// With biases, a first state and lengths from 1 to 4, after the sequence and the two weights.
  bool has_all = false;
};

/// Small weights keep the recurrence from magnifying its rounding.
constexpr double weight_scale = 0.25;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct RecurrentState {
  std::vector<double> hidden, cell;
};

RecurrentState stepped(const RecurrentSetting& s, const Arrays& a, const std::vector<double>& x,
                       const RecurrentState& state) {
  RecurrentState next = state;
  for (int64_t unit = 0; unit < s.width; ++unit) {
    const auto product = [&](int side, int64_t gate) {
      const std::vector<double>& values = side == 0 ? x : state.hidden;
      double sum = s.has_all ? a[3 + side]({gate * s.width + unit}) : 0;
      for (int64_t k = 0; k < std::ssize(values); ++k)
        sum += weight_scale * a[1 + side]({gate * s.width + unit, k}) * values[k];
      return sum;
    };
    const auto both = [&](int64_t gate) { return product(0, gate) + product(1, gate); };
    if (s.is_lstm) {
      next.cell[unit] = logistic(both(1)) * state.cell[unit] + logistic(both(0)) * std::tanh(both(2));
      next.hidden[unit] = logistic(both(3)) * std::tanh(next.cell[unit]);
    } else {
      const double update = logistic(both(1));
      next.hidden[unit] = (1 - update) * std::tanh(product(0, 2) + logistic(both(0)) * product(1, 2)) +
                          update * state.hidden[unit];
    }
  }
  return next;
}

/// The outputs, then the last hidden state, and an LSTM's last cell state, along the first axis.
Array recurred(const RecurrentSetting& s, const Arrays& a) {
  Array result = generate({s.steps + (s.is_lstm ? 2 : 1), s.batch, s.width}, [](const Index&) { return 0; });
  for (int64_t row = 0; row < s.batch; ++row) {
    const auto write = [&](int64_t place, const std::vector<double>& values) {
      std::ranges::copy(values, result.values.begin() + (place * s.batch + row) * s.width);
    };
    const auto first = [&](size_t input) {
      return s.has_all && input < a.size() ? along(a[input], {1}, {row, 0}) : std::vector<double>(s.width);
    };
    RecurrentState state{first(6), first(7)};
    const int64_t length = s.has_all ? static_cast<int64_t>(a[5]({row})) + 1 : s.steps;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = s.reverse ? length - 1 - step : step;
      state = stepped(s, a, along(a[0], {2}, {time, row, 0}), state);
      write(time, state.hidden);
    }
    write(s.steps, state.hidden);
    if (s.is_lstm) write(s.steps + 1, state.cell);
  }
  return result;
}

Tensor run_recurrence(const RecurrentSetting& s, const Tensors& t) {
  // Integers must reach the op as they are, to be refused.
  const auto small = [](const Tensor& weight) {
    return is_floating(weight.dtype()) ? weight * weight_scale : weight;
  };
  const auto given = [&](size_t input) { return input < t.size() ? t[input] : Tensor(); };
  const RecurrentWeights weights{small(t[1]), small(t[2]), given(3), given(4)};
  const RecurrentOptions options{given(6), given(7), s.has_all ? t[5] + 1 : Tensor(), s.reverse};
  if (!s.is_lstm) {
    const auto [output, hidden] = gru(t[0], weights, options);
    return cat({output, unsqueeze(hidden, 0)});
  }
  const auto [output, hidden, cell] = lstm(t[0], weights, options);
  return cat({output, stack({hidden, cell})});
}

void add_recurrence(Table& table, const RecurrentSetting& s) {
  const int64_t gates = (s.is_lstm ? 4 : 3) * s.width;
  std::vector<Input> inputs{{{s.steps, s.batch, s.features}}, {{gates, s.features}}, {{gates, s.width}}};
  if (s.has_all) {
    inputs.insert(inputs.end(), {{{gates}}, {{gates}}, {{s.batch}, Values::labels}});
    inputs.insert(inputs.end(), s.is_lstm ? 2 : 1, {{s.batch, s.width}});
  }
  table.cases.push_back({s.is_lstm ? "lstm" : "gru", inputs, Result::floating_only,
                         [=](const Tensors& t) { return run_recurrence(s, t); },
                         [=](const Arrays& a) { return recurred(s, a); }, /*inner_roundings=*/1});
}

}  // namespace

void add_recurrent_cases(Table& table) {
  for (const bool is_lstm : {true, false}) {
    add_recurrence(table, {is_lstm, 3, 2, 4, 3});
    add_recurrence(table, {is_lstm, 4, 5, 2, 3, /*reverse=*/false, /*has_all=*/true});
    add_recurrence(table, {is_lstm, 5, 4, 2, 2, /*reverse=*/true, /*has_all=*/true});
    add_recurrence(table, {is_lstm, 2, 9, 3, 19, /*reverse=*/true});
  }
  const Tensor x = ones({2, 1, 3});
  const RecurrentWeights weights{ones({8, 3}), ones({8, 2})};
  const auto refuse = [&](const char* message, const std::function<void()>& call) {
    table.refusals.push_back({call, message});
  };
  refuse("lstm: needs an input of [time, batch, features]", [=] { lstm(ones({2, 3}), weights); });
  refuse("and a width of 2, weight_hh must have the shape [6, 2], but has [8, 2]", [=] { gru(x, weights); });
  refuse("the state must have the shape [1, 2], but has [2, 2]", [=] {
    lstm(x, weights, {.cell = ones({2, 2})});
  });
  refuse("lstm: among the lengths: the index 3 at position 0 is out of range",
         [=] { lstm(x, weights, {.lengths = Tensor::from<int64_t>({3})}); });
  refuse("gru: has no cell state", [=] { gru(x, weights, {.cell = ones({1, 2})}); });
}

}  // namespace mantissa::test
