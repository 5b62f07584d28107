#pragma once

#include "cuda/kernels/elements.h"
#include "random_values.h"

#include "mantissa/ops/dropout.h"
#include "mantissa/ops/formulas.h"
#include "mantissa/ops/rounding.h"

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

/// T is float, or int64_t for an exact formula on integers.
template <class T>
struct Map {
  Word<Formula> which;
  Elements result, a, b, c;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    result.set(i,
               apply(a.get<T>(i), b.data != nullptr ? b.get<T>(i) : 0, c.data != nullptr ? c.get<T>(i) : 0));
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

/// A value travels in the kernel's arguments, which a graph can hold and an upload could not.
template <class T>
struct SetScalar {
  T* destination;
  Word<T> value;

  MANTISSA_PORTABLE void operator()(int64_t /*only*/) const { *destination = value; }
};

struct FillIndices {
  int64_t* result;

  MANTISSA_PORTABLE void operator()(int64_t i) const { result[i] = i; }
};

struct Dropout {
  const DropoutMask* mask;
  Elements input, result;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    result.set(i, mask->apply(input.get(i), rounding_bits(mask->sequence, i)));
  }
};

struct FillRandom {
  const RandomSequence* sequence;
  Word<Distribution> distribution;
  uint64_t bound;
  void* result;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const RandomBlock block = sequence->block(i);
    if (distribution == Distribution::integers) {
      static_cast<int64_t*>(result)[i] = static_cast<int64_t>(below(bound, block));
    } else {
      static_cast<float*>(result)[i] =
          distribution == Distribution::normal ? normal_from(block) : unit_interval(block.words[0]);
    }
  }
};

/// Copies into a packed array of four axes that may be larger along any of them, with zeros in the rest.
struct Pad {
  const void* source;
  void* result;
  Word<DType> source_dtype, result_dtype;
  // In the result's memory order, innermost first.
  int64_t source_sizes[4], source_strides[4], result_sizes[4];

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    int64_t rest = i;
    int64_t offset = 0;
    bool inside = true;
    MANTISSA_UNROLL
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t place = rest % result_sizes[axis];
      rest /= result_sizes[axis];
      inside = inside && place < source_sizes[axis];
      offset += place * source_strides[axis];
    }
    store(result, result_dtype, i, inside ? load<float>(source, source_dtype, offset) : 0.0F);
  }
};

MANTISSA_LAUNCHES(ForEach<Map<float>>)
MANTISSA_LAUNCHES(ForEach<Map<int64_t>>)
MANTISSA_LAUNCHES(ForEach<SetScalar<float>>)
MANTISSA_LAUNCHES(ForEach<SetScalar<int64_t>>)
MANTISSA_LAUNCHES(ForEach<FillRandom>)
MANTISSA_LAUNCHES(ForEach<Pad>)
MANTISSA_LAUNCHES(ForEach<FillIndices>)
MANTISSA_LAUNCHES(ForEach<Dropout>)

}  // namespace mantissa::ops::cuda
