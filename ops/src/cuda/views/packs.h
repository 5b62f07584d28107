#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/views/elements.h"

// The fast views. They move 16 bytes at a time, index in 32 bits, and leave conversions to the hardware.

namespace mantissa::ops::cuda {

inline constexpr int access_bytes = 16;

/// A pack as it lies in memory. In whole words, so that the compiler moves it in one piece.
template <int Bytes>
struct alignas(Bytes < access_bytes ? Bytes : access_bytes) Stored {
  uint32_t words[Bytes / 4];
};

template <class To, class T, int Width>
MANTISSA_PORTABLE Pack<Width, To> widened(const Stored<Width * sizeof(T)>& stored) {
  return Pack<Width, To>::of([&](int lane) {
    const uint32_t word = stored.words[lane * sizeof(T) / 4];
    if constexpr (std::is_same_v<T, Float16>) {
      const auto pair = bits_as<Pack<2, uint16_t>>(word);
      return __half2float(__half_raw{pair[lane % 2]});
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return bits_as<float>(lane % 2 == 0 ? word << 16 : word & 0xFFFF0000U);
    } else if constexpr (std::is_same_v<T, bool>) {
      return (word & 0xFFU << (lane % 4 * 8)) != 0 ? To{1} : To{0};
    } else if constexpr (sizeof(T) == 1) {
      return convert<To>(bits_as<T>(static_cast<uint8_t>(word >> (lane % 4 * 8))));
    } else {
      return bits_as<T>(word);
    }
  });
}

/// The word that holds the lanes from `first` on.
template <class T, class AnyPack>
MANTISSA_PORTABLE uint32_t narrowed(const AnyPack& pack, int first) {
  if constexpr (std::is_same_v<T, Float16>) {
    const __half2_raw pair = __floats2half2_rn(pack[first], pack[first + 1]);
    return pair.x | uint32_t{pair.y} << 16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(pack[first], pack[first + 1]);
    return pair.x | uint32_t{pair.y} << 16;
  } else {
    return bits_as<uint32_t>(
        Pack<4 / sizeof(T), T>::of([&](int lane) { return convert<T>(pack[first + lane]); }));
  }
}

/// A packed tensor of one type.
template <class T, int Width = access_bytes / sizeof(T)>
struct Packs {
  static constexpr int width = Width;
  using Index = std::conditional_t<Width == 1, int64_t, int32_t>;
  using Element = T;
  using Memory = Stored<Width * sizeof(T)>;

  void* data = nullptr;

  MANTISSA_PORTABLE Memory& operator[](Index i) const { return static_cast<Memory*>(data)[i]; }

  template <class To = float>
  MANTISSA_PORTABLE Pack<Width, To> read(Index i) const {
    const Memory stored = (*this)[i];
    return widened<To, T, Width>(stored);
  }

  template <class From>
  MANTISSA_PORTABLE void write(Index i, const Pack<Width, From>& pack) const {
    constexpr int lanes_in_word = 4 / sizeof(T);
    Memory stored;
    MANTISSA_UNROLL
    for (int first = 0; first < Width; first += lanes_in_word)
      stored.words[first / lanes_in_word] = narrowed<T>(pack, first);
    (*this)[i] = stored;
  }
};

/// For tensors whose dtypes or strides differ: f32, f16, bf16 or bool, whose innermost axis is packed or
/// broadcast. Its branches are the same for all threads, and are taken once for eight elements.
struct MixedPacks {
  static constexpr int width = 8;
  static constexpr int most_axes = 4;
  using Index = int32_t;

  void* data = nullptr;
  Word<DType> dtype;
  Word<bool> is_broadcast;  ///< Then one element, of any dtype, fills a pack, and offsets count elements.
  Strided<Index, most_axes - 1> layout;

  template <class Use>
  MANTISSA_PORTABLE auto typed(Use use) const {
    if (dtype == DType::f32) return use(Packs<float, width>{data});
    if (dtype == DType::bf16) return use(Packs<BFloat16>{data});
    if (dtype == DType::f16) return use(Packs<Float16>{data});
    return use(Packs<bool, width>{data});
  }

  MANTISSA_PORTABLE Pack<width> read(Index i) const {
    const Index at = layout.offset(i);
    if (is_broadcast) return Pack<width>::filled(load<float>(data, dtype, at));
    return typed([&](auto packs) { return packs.read(at); });
  }

  MANTISSA_PORTABLE void write(Index i, const Pack<width>& pack) const {
    const Index at = layout.offset(i);
    typed([&](auto packs) { packs.write(at, pack); });
  }
};

/// Contiguous floats, such as one for each column, in packs as wide as another view's.
template <class View>
using FloatsBeside = Packs<float, View::width>;

}  // namespace mantissa::ops::cuda

/// Compiles a kernel whose first template argument is a view, for each typed one, for Elements too, or for
/// all.
#define MANTISSA_LAUNCHES_TYPED(Launcher, Kernel, ...)                           \
  MANTISSA_LAUNCHES(Launcher<Kernel<Packs<float> __VA_OPT__(, ) __VA_ARGS__>>)   \
  MANTISSA_LAUNCHES(Launcher<Kernel<Packs<Float16> __VA_OPT__(, ) __VA_ARGS__>>) \
  MANTISSA_LAUNCHES(Launcher<Kernel<Packs<BFloat16> __VA_OPT__(, ) __VA_ARGS__>>)
#define MANTISSA_LAUNCHES_UNMIXED(Launcher, Kernel, ...)               \
  MANTISSA_LAUNCHES_TYPED(Launcher, Kernel __VA_OPT__(, ) __VA_ARGS__) \
  MANTISSA_LAUNCHES(Launcher<Kernel<Elements __VA_OPT__(, ) __VA_ARGS__>>)
#define MANTISSA_LAUNCHES_ALL_VIEWS(Launcher, Kernel, ...)               \
  MANTISSA_LAUNCHES_UNMIXED(Launcher, Kernel __VA_OPT__(, ) __VA_ARGS__) \
  MANTISSA_LAUNCHES(Launcher<Kernel<MixedPacks __VA_OPT__(, ) __VA_ARGS__>>)
