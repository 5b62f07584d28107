#pragma once

#include "cuda/launch/queue.h"
#include "cuda/views/packs.h"

// Which view a kernel gets of its tensors.

namespace mantissa::ops::cuda {

struct ViewChoice {
  enum class Kind : uint8_t { packs, mixed_packs, elements };
  Kind kind = Kind::elements;
  DType dtype = DType::f32;  ///< Of typed packs.
};

/// Whether the fast views can index it.
bool is_within_32_bits(const Tensor& tensor);
/// Whether it is also packed in `order`, and aligned.
bool lies_in_packs(const Tensor& tensor, const Axes& order);

/// The fastest view that fits all the defined tensors. No pack will straddle a multiple of `run` elements.
ViewChoice choose_view(std::initializer_list<Tensor> tensors, const Axes& order, int64_t run);

/// The same for a kernel that goes through Row, which lets typed packs straddle the ends of long rows.
ViewChoice choose_row_view(std::initializer_list<Tensor> tensors, const Axes& order, int64_t length);

/// Calls `use` with an empty view of the chosen type, for a kernel whose tensors seldom differ in dtype or
/// strides. Elements takes the place of MixedPacks.
template <class Use>
void with_unmixed_view(ViewChoice choice, Use use) {
  if (choice.kind != ViewChoice::Kind::packs) return use(Elements());
  if (choice.dtype == DType::f32) return use(Packs<float>());
  return choice.dtype == DType::f16 ? use(Packs<Float16>()) : use(Packs<BFloat16>());
}

template <class Use>
void with_view(ViewChoice choice, Use use) {
  choice.kind == ViewChoice::Kind::mixed_packs ? use(MixedPacks()) : with_unmixed_view(choice, use);
}

void lay_out(const Tensor& tensor, const Axes& order, Elements& view);
void lay_out(const Tensor& tensor, const Axes& order, MixedPacks& view);
template <class T, int Width>
void lay_out(const Tensor& /*tensor*/, const Axes& /*order*/, Packs<T, Width>& /*view*/) {}

template <class View = Elements>
View reader(const Tensor& tensor, const Axes& order) {
  View view{const_cast<void*>(address_of(tensor))};
  if (tensor.defined()) lay_out(tensor, order, view);
  return view;
}

template <class View = Elements>
View writer(Tensor& tensor, const Axes& order) {
  mutable_address_of(tensor);
  return reader<View>(tensor, order);
}

/// `tensor`, or if that is not aligned for the fast views a copy.
Tensor aligned(const Tensor& tensor);

}  // namespace mantissa::ops::cuda
