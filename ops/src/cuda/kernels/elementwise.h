#pragma once

#include "cuda/kernels/random_bits.h"
#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

#include "mantissa/ops/dropout.h"
#include "mantissa/ops/formulas.h"

/// The formulas that models apply to their largest tensors. They have a kernel for each floating type, and
/// the others one for all, as every kernel adds to the time of the build.
// clang-format off
#define MANTISSA_TYPED_FORMULAS(X) \
  X(identity) X(add) X(sub) X(mul) X(relu) X(relu_grad) X(gelu) X(gelu_grad) X(sigmoid) X(sigmoid_grad) \
  X(silu) X(silu_grad) X(leaky_relu) X(leaky_relu_grad)
// clang-format on

namespace mantissa::ops::cuda {

template <class T, class... Operands>
MANTISSA_PORTABLE T call_formula(T (*function)(Operands...), T a, [[maybe_unused]] T b,
                                 [[maybe_unused]] T c) {
  if constexpr (sizeof...(Operands) == 1) {
    return function(a);
  } else if constexpr (sizeof...(Operands) == 2) {
    return function(a, b);
  } else {
    return function(a, b, c);
  }
}

template <Formula Which>
inline constexpr auto function_of = nullptr;
#define MANTISSA_EXACT_FUNCTION(name) \
  template <>                         \
  inline constexpr auto function_of<Formula::name> = formula::name<float>;
#define MANTISSA_REAL_FUNCTION(name) \
  template <>                        \
  inline constexpr auto function_of<Formula::name> = formula::name;
MANTISSA_EXACT_FORMULAS(MANTISSA_EXACT_FUNCTION)
MANTISSA_REAL_FORMULAS(MANTISSA_REAL_FUNCTION)
#undef MANTISSA_EXACT_FUNCTION
#undef MANTISSA_REAL_FUNCTION

/// A tensor, or without one a number.
template <class View, class T = float>
struct MapOperand {
  View tensor;
  Word<T> number;

  MANTISSA_PORTABLE Pack<View::width, T> read(typename View::Index i) const {
    if (tensor.data == nullptr) return Pack<View::width, T>::filled(number);
    if constexpr (std::is_same_v<T, float>) {
      return tensor.read(i);
    } else {
      return tensor.template read<T>(i);
    }
  }
};

/// One formula on packs.
template <class View, Formula Which, class ResultView = View>
struct MapPacks {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  ResultView result;
  MapOperand<View> a, b, c;

  MANTISSA_PORTABLE Values operator()(Index i) const {
    // The compiler drops the reads that the formula does not use.
    const Values x = a.read(i), y = b.read(i), z = c.read(i);
    const auto values =
        Values::of([&](int lane) { return call_formula(function_of<Which>, x[lane], y[lane], z[lane]); });
    result.write(i, values);
    return values;
  }
};

template <class From, class To>
using Cast = MapPacks<Packs<From, 8>, Formula::identity, Packs<To, 8>>;

/// Any formula on any tensors. T is float, or int64_t for an exact formula on integers.
template <class T>
struct MapElements {
  Word<Formula> which;
  Elements result;
  MapOperand<Elements, T> a, b, c;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    result.set(i, apply(a.read(i)[0], b.read(i)[0], c.read(i)[0]));
  }

  MANTISSA_PORTABLE T apply(T x, T y, T z) const {
#define MANTISSA_EXACT_CASE(name) \
  case Formula::name:             \
    return call_formula<T>(formula::name<T>, x, y, z);
#define MANTISSA_REAL_CASE(name) \
  case Formula::name:            \
    return call_formula<T>(formula::name, x, y, z);
    if constexpr (std::is_same_v<T, float>) {
      switch (which) {
        MANTISSA_EXACT_FORMULAS(MANTISSA_EXACT_CASE) MANTISSA_REAL_FORMULAS(MANTISSA_REAL_CASE)
      }
    } else {
      switch (which) { MANTISSA_EXACT_FORMULAS(MANTISSA_EXACT_CASE) default : break; }
    }
#undef MANTISSA_EXACT_CASE
#undef MANTISSA_REAL_CASE
    return 0;
  }
};

template <class View>
struct Dropout {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  const DropoutMask* staged_mask;
  View input, result;

  MANTISSA_PORTABLE Values operator()(Index i) const {
    const Values x = input.read(i);
    const DropoutMask mask = *staged_mask;
    const auto bits = random_bits<View::width>(mask.sequence, i);
    const auto values = Values::of([&](int lane) { return mask.apply(x[lane], bits[lane]); });
    result.write(i, values);
    return values;
  }
};

#define MANTISSA_TYPED_MAP(name) MANTISSA_LAUNCHES_TYPED(Threads, MapPacks, Formula::name)
#define MANTISSA_MIXED_MAP(name) MANTISSA_LAUNCHES(Threads<MapPacks<MixedPacks, Formula::name>>)
MANTISSA_TYPED_FORMULAS(MANTISSA_TYPED_MAP)
MANTISSA_EXACT_FORMULAS(MANTISSA_MIXED_MAP)
MANTISSA_REAL_FORMULAS(MANTISSA_MIXED_MAP)
#undef MANTISSA_TYPED_MAP
#undef MANTISSA_MIXED_MAP
MANTISSA_LAUNCHES(Threads<Cast<float, Float16>>)
MANTISSA_LAUNCHES(Threads<Cast<float, BFloat16>>)
MANTISSA_LAUNCHES(Threads<Cast<Float16, float>>)
MANTISSA_LAUNCHES(Threads<Cast<BFloat16, float>>)
MANTISSA_LAUNCHES(Threads<MapElements<float>>)
MANTISSA_LAUNCHES(Threads<MapElements<int64_t>>)
MANTISSA_LAUNCHES_ALL_VIEWS(Threads, Dropout)

}  // namespace mantissa::ops::cuda
