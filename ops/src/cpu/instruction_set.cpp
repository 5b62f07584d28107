#include "cpu/onednn.h"
#include "cpu/simd.h"

#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace ops::cpu {
namespace {

/// Inlined, it would slow every call of simd().
[[gnu::noinline]] SimdKernels best_kernels() {
#ifdef __x86_64__
  // Asking oneDNN lets one setting, ONEDNN_MAX_CPU_ISA, limit both its kernels and ours.
  if (onednn::may_use(dnnl::cpu_isa::avx512_core)) return avx512::make_kernels();
  if (onednn::may_use(dnnl::cpu_isa::avx2) && __builtin_cpu_supports("fma")) return avx2::make_kernels();
#endif
  return baseline::make_kernels();
}

}  // namespace

const SimdKernels& simd() {
  static const SimdKernels kernels = best_kernels();
  return kernels;
}

}  // namespace ops::cpu

std::string cpu_instruction_set() { return ops::cpu::simd().name; }

}  // namespace mantissa
