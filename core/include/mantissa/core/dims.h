#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>

namespace mantissa {

inline constexpr int max_rank = 8;
inline constexpr int64_t max_elements = int64_t{1} << 40;

/// One integer for each axis of a tensor, held without a heap allocation.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  static Dims filled(int count, int64_t value);
  /// 0, 1, ..., count - 1.
  static Dims iota(int count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int64_t index) const { return values_[index]; }
  int64_t& operator[](int64_t index) { return values_[index]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t& back() { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }

  void push_back(int64_t value) {
    if (size_ == max_rank) refuse_more_axes();
    values_[size_++] = value;
  }
  void insert(int index, int64_t value);
  void erase(int index);
  /// The values in [first, last).
  Dims slice(int first, int last) const;

  // Every op calls these many times, on too few values to repay a call of the standard algorithms.
  bool contains(int64_t value) const {
    bool is_found = false;
    for (const int64_t own : *this) is_found |= own == value;
    return is_found;
  }
  bool operator==(const Dims& other) const {
    bool is_equal = size_ == other.size_;
    for (int i = 0; is_equal && i < size_; ++i) is_equal = values_[i] == other.values_[i];
    return is_equal;
  }

 private:
  [[noreturn]] static void refuse_more_axes();

  std::array<int64_t, max_rank> values_{};
  int size_ = 0;
};

using Shape = Dims;
/// Steps between neighbours along each axis, in elements.
using Strides = Dims;
/// Axis numbers. In arguments, negative ones count from the end.
using Axes = Dims;

/// As "[2, 3]".
std::string to_string(const Dims& dims);
std::ostream& operator<<(std::ostream& stream, const Dims& dims);

/// Throws if a size is negative or the count is beyond `max_elements`.
int64_t element_count(const Shape& shape);

/// Strides that pack `shape` with its axes nested in `order`, outermost first.
Strides packed_strides(const Shape& shape, const Axes& order);

/// The shape that both stretch to, by NumPy's rules. `op` names the caller in errors, here and below.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// `axis` as a number in [0, rank).
int resolve_axis(std::string_view op, int64_t axis, int rank);
/// The same for several axes, which must differ.
Axes resolve_axes(std::string_view op, const Axes& axes, int rank);

}  // namespace mantissa
