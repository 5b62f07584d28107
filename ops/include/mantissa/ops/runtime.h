#pragma once

#include <string>
#include <string_view>

#include "mantissa/core/device.h"
#include "mantissa/core/dtype.h"

namespace mantissa {

inline constexpr int max_threads = 1024;

/// How many threads the CPU's kernels use. It starts as OMP_NUM_THREADS, or else the number of processors.
int num_threads();
void set_num_threads(int count);

/// The instruction set of the CPU's kernels: "AVX-512", "AVX2" or "baseline". ONEDNN_MAX_CPU_ISA lowers it.
std::string cpu_instruction_set();

/// Whether `device` multiplies `dtype` itself. If not, products widen their operands, compute in fp32 and
/// round the result: the same semantics, at about fp32's speed.
bool has_native_products(Device device, DType dtype);

namespace ops {

/// The code that computed a product or convolution.
struct KernelNote {
  std::string_view name;
  DType operands = DType::f32;  ///< What it multiplied, which is f32 if it widened its inputs.
};

/// This thread's last note, which it forgets. The name is empty if there is none.
KernelNote take_kernel_note();

}  // namespace ops
}  // namespace mantissa
