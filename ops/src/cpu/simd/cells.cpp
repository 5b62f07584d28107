#include "variant.h"

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

void step_cells(const CellArrays& given, int64_t first_row, int64_t end_row) {
  const CellArrays arrays = given;  // No store can alias the pointers of a local copy.
  for (int64_t row = first_row; row < end_row; ++row) {
    arrays.with_unit(row, [&](auto unit) {
      MANTISSA_INDEPENDENT
      for (int64_t i = 0; i < arrays.width; ++i) unit(row * arrays.width + i, row * arrays.gate_width + i);
    });
  }
}

}  // namespace

void add_cell_kernels(SimdKernels& table) { table.step_cells = step_cells; }

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
