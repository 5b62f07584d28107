#pragma once

#include "support/array.h"

#include "mantissa/ops/quantize.h"

// Rounding by looking through a list of the format's values. It shares no arithmetic with the quantiser.

namespace mantissa::test {

class ValueList {
 public:
  explicit ValueList(const NumberFormat& format);

  /// The non-negative values, rising.
  std::vector<double> values() const { return {values_.begin(), values_.end() - 1}; }
  double largest() const { return values_[values_.size() - 2]; }
  /// `hint` decides a stochastic rounding: it goes to the neighbour that is nearer to that.
  double round(double x, Rounding rounding, bool saturate, double hint = 0) const;

 private:
  NumberFormat format_;
  std::vector<double> values_;  ///< And then the one that would follow the largest.
  std::vector<bool> is_odd_;
};

/// The values with their scales undone. `axes` has no negative ones. `hints` may be null.
Array reference_quantize(const Array& x, const Quantizer& quantizer, const ops::BlockAxes& axes,
                         const Array* hints = nullptr);

}  // namespace mantissa::test
