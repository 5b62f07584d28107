#pragma once

#include <string>
#include <string_view>

#include "mantissa/core/device.h"
#include "mantissa/core/dtype.h"
#include "mantissa/core/guard_stack.h"

namespace mantissa {

inline constexpr int max_threads = 1024;

/// How many threads the CPU's kernels use. It starts as OMP_NUM_THREADS, or else the number of processors
/// that this process may run on, divided among the ranks that may run on them too.
int num_threads();
void set_num_threads(int count);
namespace detail {
void share_processors_among(int ranks);
}

/// The instruction set of the CPU's kernels: "AVX-512", "AVX2" or "baseline". ONEDNN_MAX_CPU_ISA lowers it.
std::string cpu_instruction_set();

/// Whether `device` multiplies `dtype` itself. If not, products widen their operands, compute in fp32 and
/// round the result: the same semantics, at about fp32's speed.
bool has_native_products(Device device, DType dtype);

/// The same for TF32.
bool has_native_tf32(Device device);

/// On by default, so that runs repeat bit for bit. Off, a GPU times cuDNN's algorithms and takes the fastest.
bool is_deterministic();
void set_deterministic(bool deterministic);

namespace ops {

/// Whether, for the guard's lifetime, this thread's f32 products and convolutions round their operands to
/// TF32.
class Tf32Guard {
 public:
  explicit Tf32Guard(bool allowed);

 private:
  GuardStack<bool>::Guard guard_;
};

bool tf32_allowed();

/// The code that computed a product or convolution.
struct KernelNote {
  std::string_view name;
  DType operands = DType::f32;  ///< What it multiplied, which is f32 if it widened its inputs.
  bool tf32 = false;
};

/// This thread's last note, which it forgets. The name is empty if there is none.
KernelNote take_kernel_note();

}  // namespace ops
}  // namespace mantissa
