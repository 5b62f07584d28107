#pragma once

#include "cell_element.h"
#include "cuda/launch/launch.h"

namespace mantissa::ops::cuda {

struct StepCells {
  CellArrays arrays;

  MANTISSA_PORTABLE void operator()(int64_t at) const {
    const int64_t row = at / arrays.width;
    arrays.with_unit(row, [&](auto unit) { unit(at, at + row * (arrays.gate_width - arrays.width)); });
  }
};

MANTISSA_LAUNCHES(ForEach<StepCells>)

}  // namespace mantissa::ops::cuda
