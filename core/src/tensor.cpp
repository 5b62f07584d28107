#include "mantissa/core/tensor.h"

#include <algorithm>

#include "mantissa/core/error.h"
#include "mantissa/core/gpu.h"

namespace mantissa {
namespace {

template <class T>
T element_at(const Tensor& tensor, int64_t offset) {
  return visit_dtype(tensor.dtype(),
                     [&]<class Stored>(Stored) { return convert<T>(tensor.data<Stored>()[offset]); });
}

template <class T>
void append_elements(const Tensor& tensor, int axis, int64_t offset, std::vector<T>& values) {
  if (axis == tensor.rank()) return values.push_back(element_at<T>(tensor, offset));
  for (int64_t i = 0; i < tensor.shape()[axis]; ++i) {
    append_elements(tensor, axis + 1, offset + i * tensor.strides()[axis], values);
  }
}

}  // namespace

Tensor Tensor::empty(const Shape& shape, TensorOptions options) {
  return empty(shape, Axes::iota(shape.size()), options);
}

Tensor Tensor::empty(const Shape& shape, const Axes& order, TensorOptions options) {
  if (order.size() != shape.size())
    throw Error("empty: the order ", order, " does not fit the shape ", shape);
  Tensor tensor;
  tensor.state_ = std::make_shared<detail::TensorState>();
  detail::TensorState& state = *tensor.state_;
  state.numel = element_count(shape);
  state.shape = shape;
  state.strides = packed_strides(shape, resolve_axes("empty", order, shape.size()));
  state.dtype = options.dtype;
  state.storage = std::make_shared<detail::Storage>(state.numel * size_of(options.dtype), options.device);
  return tensor;
}

Tensor Tensor::empty_like(const Tensor& other, DType dtype) {
  return empty(other.shape(), other.memory_order(), {dtype, other.device()});
}

Tensor Tensor::empty_for_values(const Shape& shape, DType dtype, size_t count) {
  if (element_count(shape) != static_cast<int64_t>(count)) {
    throw Error("from: ", count, " values do not fill the shape ", shape);
  }
  return empty(shape, {dtype});
}

Axes Tensor::memory_order() const {
  const auto has_place = [&](int64_t axis) { return shape()[axis] > 1 && strides()[axis] != 0; };
  Axes order = Axes::iota(rank());
  for (int i = 0; i < rank(); ++i) {
    for (int j = i + 1; j < rank(); ++j) {
      if (has_place(i) && has_place(j) && strides()[order[j]] > strides()[order[i]])
        std::swap(order[i], order[j]);
    }
  }
  return order;
}

bool Tensor::is_packed(const Axes& order) const {
  if (order.size() != rank()) return false;
  int64_t step = 1;
  for (int i = rank() - 1; i >= 0; step *= shape()[order[i--]]) {
    if (shape()[order[i]] > 1 && strides()[order[i]] != step) return numel() == 0;
  }
  return true;
}

Tensor Tensor::as_strided(const Shape& shape, const Strides& strides, int64_t offset) const {
  const detail::TensorState& base = state();
  const int64_t count = element_count(shape);
  const int64_t first = count == 0 ? base.offset : base.offset + offset;
  bool fits = shape.size() == strides.size() && first >= 0;
  int64_t last = first;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    int64_t reach = 0;
    fits = strides[axis] >= 0 && !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) &&
           !__builtin_add_overflow(last, reach, &last);
  }
  if (!fits || (count > 0 && last >= base.storage->memory.bytes() / size_of(base.dtype))) {
    throw Error("as_strided: the shape ", shape, " with strides ", strides, " at offset ", offset,
                " leaves the storage");
  }
  Tensor view;
  view.state_ = std::make_shared<detail::TensorState>(
      detail::TensorState{base.storage, shape, strides, first, count, base.dtype});
  return view;
}

Tensor Tensor::detach() const {
  Tensor view = as_strided(shape(), strides(), 0);
  view.state().lineage.origin = state().lineage.origin;
  return view;
}

Tensor Tensor::detach_to(Device target) const {
  if (target == device()) return detach();
  if (numel() == 0) return empty(shape(), {dtype(), target});
  int64_t span = 1;
  for (int axis = 0; axis < rank(); ++axis) span += (shape()[axis] - 1) * strides()[axis];
  Tensor copy = empty({span}, {dtype(), target});
  if (target == Device::cpu) {
    detail::gpu().download(bytes(), copy.mutable_bytes(), span * size_of(dtype()));
  } else {
    detail::gpu().upload(bytes(), copy.mutable_bytes(), span * size_of(dtype()));
  }
  return copy.as_strided(shape(), strides(), 0);
}

const std::byte* Tensor::bytes() const {
  if (const auto& was_read = state().storage->was_read) *was_read = true;
  return state().storage->memory.data() + state().offset * size_of(dtype());
}

std::byte* Tensor::mutable_bytes() {
  state().storage->version.fetch_add(1, std::memory_order_relaxed);
  return state().storage->memory.data() + state().offset * size_of(dtype());
}

template <class T>
T Tensor::item() const {
  if (numel() != 1) throw Error("item: needs a tensor of one element, but the shape is ", shape());
  return element_at<T>(device() == Device::cpu ? *this : detach_to(Device::cpu), 0);
}

template <class T>
std::vector<T> Tensor::to_vector() const {
  std::vector<T> values;
  values.reserve(numel());
  if (numel() > 0) append_elements(detach_to(Device::cpu), 0, 0, values);
  return values;
}

#define MANTISSA_READ_AS(T)           \
  template T Tensor::item<T>() const; \
  template std::vector<T> Tensor::to_vector<T>() const
MANTISSA_READ_AS(bool);
MANTISSA_READ_AS(uint8_t);
MANTISSA_READ_AS(int32_t);
MANTISSA_READ_AS(int64_t);
MANTISSA_READ_AS(float);
MANTISSA_READ_AS(double);
#undef MANTISSA_READ_AS

void Tensor::throw_undefined() { throw Error("the tensor is undefined; check defined() before using it"); }

void Tensor::check_access(DType wanted, Device reader) const {
  if (device() != reader) {
    throw Error("data: code for the device ", reader, " cannot reach a tensor on ", device(),
                "; move it, or give the op a kernel for that device");
  }
  if (dtype() != wanted) throw Error("data: asked for ", wanted, " elements of a tensor of ", dtype());
}

}  // namespace mantissa
