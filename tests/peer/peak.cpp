// Prints the GFLOP/s of multiply-adds on registers alone, on all threads, as {"fp32": ..., "bf16": ...}. A
// processor without AVX-512's bf16 gives its fp32 figure for both; AMX is not measured.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>

#include "mantissa/ops/runtime.h"

namespace {

constexpr int64_t rounds = 4'000'000, chains = 12;

#ifdef __x86_64__
// Twelve independent sums of zeros, in assembly so that they can be neither folded nor spilled.
#define ROUND(instruction, size)                                                                           \
  asm volatile(".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction " %%" size "mm15,%%" size "mm15,%%" size \
               "mm\\sum\n.endr" ::                                                                         \
                   : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",       \
                     "xmm10", "xmm11")

template <class Round>
double rate_of(int64_t operations, Round round) {
  double best = 0;
  for (int trial = 0; trial < 10; ++trial) {
    const auto start = std::chrono::steady_clock::now();
#pragma omp parallel num_threads(mantissa::num_threads())
    {
      asm volatile("vzeroall" ::
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                         "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
      for (int64_t i = 0; i < rounds; ++i) round();
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(
        best, static_cast<double>(rounds * chains * operations * mantissa::num_threads()) / time.count());
  }
  return best;
}
#endif

}  // namespace

int main() {
#ifdef __x86_64__
  if (mantissa::cpu_instruction_set() != "baseline") {
    const double fp32 = mantissa::cpu_instruction_set() == "AVX2"
                            ? rate_of(16, [] { ROUND("vfmadd231ps", "y"); })
                            : rate_of(32, [] { ROUND("vfmadd231ps", "z"); });
    const bool has_bf16 = mantissa::has_native_products(mantissa::Device::cpu, mantissa::DType::bf16);
    const double bf16 = has_bf16 ? rate_of(64, [] { ROUND("vdpbf16ps", "z"); }) : fp32;
    std::cout << R"({"fp32": )" << fp32 << R"(, "bf16": )" << std::max(fp32, bf16) << "}\n";
    return 0;
  }
#endif
  std::cerr << "peak: only AVX2 and AVX-512 are measured\n";
  return 1;
}
