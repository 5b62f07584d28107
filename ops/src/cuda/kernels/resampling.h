#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/elements.h"
#include "taps.h"

namespace mantissa::ops::cuda {

/// An AxisMap without a float, which a command cannot hold as it is.
class AxisMapWords {
 public:
  AxisMapWords() = default;
  AxisMapWords(const AxisMap& map)
      : from_(map.axis.from),
        to_(map.axis.to),
        is_transposed_(map.is_transposed),
        rule_(map.axis.rule),
        step_(map.axis.step) {}

  MANTISSA_PORTABLE operator AxisMap() const { return {{from_, to_, rule_, step_}, is_transposed_}; }

 private:
  int64_t from_, to_;
  Word<bool> is_transposed_;
  Word<AxisResampling::Rule> rule_;
  Word<float> step_;
};

/// Each element of the channels-last result gathers its own terms.
struct Resample {
  Elements input, result;
  AxisMapWords row_map, column_map;
  int64_t channels;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const AxisMap rows = row_map, columns = column_map;
    const int64_t pixel = i / channels, x = pixel % columns.output_size(),
                  line = pixel / columns.output_size();
    const int64_t y = line % rows.output_size(), image = line / rows.output_size();
    const AxisMap::Span down = rows.sources(y), across = columns.sources(x);
    float total = 0;
    for (int64_t row = down.first; row < down.end; ++row) {
      const int64_t start = (image * rows.input_size() + row) * columns.input_size();
      float blend = 0;
      for (int64_t column = across.first; column < across.end; ++column)
        blend += columns.weight(x, column) * input.get((start + column) * channels + i % channels);
      total += rows.weight(y, row) * blend;
    }
    result.set(i, total);
  }
};

MANTISSA_LAUNCHES(ForEach<Resample>)

}  // namespace mantissa::ops::cuda
