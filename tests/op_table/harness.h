#pragma once

#include <array>
#include <random>
#include <span>

#include "op_table/table.h"
#include "support/checks.h"

// How the checks turn a case into tensors, and hold its results to the reference's.

namespace mantissa::test {

inline constexpr std::array floating_dtypes{DType::f32, DType::bf16, DType::f16};

enum class Layout : uint8_t { row_major, column_major, channels_last, gapped };
inline constexpr std::array layouts{Layout::row_major, Layout::column_major, Layout::channels_last,
                                    Layout::gapped};

const Table& table();
std::string describe(const Case& c);
bool takes_gradient(const Input& input);
inline bool has_gradients(const Case& c) { return c.result != Result::boolean && c.result != Result::index; }

/// Values that `dtype` holds exactly. The floating ones are the same for every floating dtype.
Array draw(const Input& input, DType dtype, std::mt19937& random);
Arrays draw_inputs(const Case& c, DType dtype);
Array random_signs(const Shape& shape, std::mt19937& random);
/// An input that stays has no values in `direction`.
Arrays moved(Arrays inputs, const Arrays& direction, double distance);
Tensor laid_out(const Array& array, DType dtype, Layout layout);
Tensors laid_out(const Case& c, const Arrays& arrays, DType dtype, Layout layout);

/// The largest relative error of one rounding.
double unit_roundoff(DType dtype);
double largest_magnitude(const std::vector<double>& values);
double dot(const std::vector<double>& a, const std::vector<double>& b);

/// A floating result may differ from the truth by fp32's arithmetic and one rounding, and an integer not at
/// all.
void check_values(const Tensor& actual, const Array& expected, double inner_error = 0);

/// Both check every layout.
void check_forward(const Case& c, DType dtype, const Arrays& inputs, const Array& expected);
void check_backward(const Case& c, std::span<const DType> dtypes);

}  // namespace mantissa::test
