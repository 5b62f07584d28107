#include <algorithm>

#include "op_table/table.h"

namespace mantissa::test {
namespace {

/// `element(x, i)` is the result at `i`.
void add_copy(Table& table, const char* op, const Shape& from, const Shape& to,
              const std::function<Tensor(const Tensor&)>& run,
              const std::function<double(const Array&, const Index&)>& element) {
  table.cases.push_back(
      {op,
       {{from}},
       Result::same,
       [=](const Tensors& t) { return run(t[0]); },
       [=](const Arrays& a) { return generate(to, [&](const Index& i) { return element(a[0], i); }); }});
}

int64_t wrapped(int64_t place, int64_t size) { return (place % size + size) % size; }

/// -1 stands for the constant.
int64_t padded_place(PadMode mode, int64_t place, int64_t size) {
  if (place >= 0 && place < size) return place;
  if (mode == PadMode::reflect) return place < 0 ? -place : 2 * (size - 1) - place;
  if (mode == PadMode::replicate) return std::clamp<int64_t>(place, 0, size - 1);
  return mode == PadMode::circular ? wrapped(place, size) : -1;
}

void add_pad_cases(Table& table) {
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    add_copy(
        table, "pad", {2, 2, 3, 4}, {2, 2, 5, 8},
        [=](const Tensor& x) {
          return pad(x, {1, 3, 2, 0}, {mode, 2});
        },
        [=](const Array& x, const Index& i) {
          const int64_t row = padded_place(mode, i[2] - 2, 3), column = padded_place(mode, i[3] - 1, 4);
          return row < 0 || column < 0 ? 2 : x({i[0], i[1], row, column});
        });
  }
  add_copy(
      table, "pad", {2, 5}, {2, 4},
      [](const Tensor& x) {
        return pad(x, {-2, 1});
      },
      [](const Array& x, const Index& i) {
        return i[1] < 3 ? x({i[0], i[1] + 2}) : 0;
      });
}

void add_rearranging_refusals(Table& table) {
  const Tensor x = ones({2, 3});
  const auto refuse = [&](const char* message, const std::function<void()>& call) {
    table.refusals.push_back({call, message});
  };
  refuse("pad: needs a pair of widths for each of up to 2 axes, but got 3", [=] { pad(x, {1, 1, 1}); });
  refuse("pad: in this mode a width of 3 needs 4 elements, but axis 1 has 3", [=] {
    pad(x, {3, 0}, {PadMode::reflect});
  });
  refuse("pad: cannot crop 4 elements from an axis of 3", [=] { pad(x, {-2, -2}); });
  refuse("flip: axis 1 appears twice", [=] { flip(x, {1, -1}); });
  refuse("roll: the shifts [1, 2] do not match the axes [0]", [=] { roll(x, {1, 2}, {0}); });
  refuse("repeat: needs a count for each axis of the shape [2, 3], but got [2]", [=] { repeat(x, {2}); });
  refuse("repeat_interleave: a count cannot be negative", [=] { repeat_interleave(x, -1, 0); });
  refuse("repeat_interleave: an axis of size 3 needs as many counts",
         [=] { repeat_interleave(x, arange(2), 1); });
  refuse("tril: needs at least two axes", [] { tril(ones({3})); });
}

}  // namespace

void add_rearranging_cases(Table& table) {
  using X = const Tensor&;
  using A = const Array&;
  using I = const Index&;
  add_pad_cases(table);
  add_copy(
      table, "flip", {3, 2, 4}, {3, 2, 4},
      [](X x) {
        return flip(x, {0, -1});
      },
      [](A x, I i) {
        return x({2 - i[0], i[1], 3 - i[2]});
      });
  add_copy(
      table, "flip", {0, 2}, {0, 2},
      [](X x) {
        return flip(x, {0, 1});
      },
      [](A x, I i) { return x(i); });
  add_copy(
      table, "roll", {3, 5}, {3, 5},
      [](X x) {
        return roll(x, {7, -2}, {0, 1});
      },
      [](A x, I i) {
        return x({wrapped(i[0] - 7, 3), wrapped(i[1] + 2, 5)});
      });
  add_copy(
      table, "roll", {3, 5}, {3, 5}, [](X x) { return roll(x, 5, 1); }, [](A x, I i) { return x(i); });
  add_copy(
      table, "roll", {2, 3}, {2, 3}, [](X x) { return roll(x, 1); },
      [](A x, I i) { return x.values[wrapped(3 * i[0] + i[1] - 1, 6)]; });
  add_copy(
      table, "repeat", {2, 3}, {2, 2, 9},
      [](X x) {
        return repeat(x, {2, 1, 3});
      },
      [](A x, I i) {
        return x({i[1], i[2] % 3});
      });
  add_copy(
      table, "repeat", {2}, {0}, [](X x) { return repeat(x, {0}); }, [](A x, I i) { return x(i); });
  add_copy(
      table, "repeat_interleave", {2, 3}, {6, 3}, [](X x) { return repeat_interleave(x, 3, 0); },
      [](A x, I i) {
        return x({i[0] / 3, i[1]});
      });
  add_copy(
      table, "repeat_interleave", {2, 2}, {8}, [](X x) { return repeat_interleave(x, 2); },
      [](A x, I i) { return x.values[i[0] / 2]; });
  add_copy(
      table, "repeat_interleave", {2, 3}, {2, 3},
      [](X x) {
        return repeat_interleave(x, arange(3, {DType::i64, x.device()}), 1);
      },
      [](A x, I i) {
        return x({i[0], i[1] == 0 ? 1 : 2});
      });
  for (const int64_t diagonal : {0, -1, 2}) {
    add_copy(
        table, "tril", {2, 3, 5}, {2, 3, 5}, [=](X x) { return tril(x, diagonal); },
        [=](A x, I i) { return i[2] - i[1] <= diagonal ? x(i) : 0; });
    add_copy(
        table, "triu", {4, 3}, {4, 3}, [=](X x) { return triu(x, diagonal); },
        [=](A x, I i) { return i[1] - i[0] >= diagonal ? x(i) : 0; });
  }
  add_rearranging_refusals(table);
}

}  // namespace mantissa::test
