#pragma once

#include <atomic>
#include <iosfwd>
#include <memory>
#include <vector>

#include "mantissa/core/allocator.h"
#include "mantissa/core/dims.h"
#include "mantissa/core/dtype.h"

namespace mantissa {

namespace detail {

struct ParameterState;
class Recording;

struct Storage {
  Storage(int64_t bytes, Device device) : memory(bytes, device) {}
  Storage(std::byte* data, int64_t bytes, Device device, Allocation::Lender lender)
      : memory(data, bytes, device, lender) {}
  Allocation memory;
  std::atomic<uint64_t> version = 0;
  /// If set, every read of the elements makes it true. A tracer learns from it what left the trace.
  std::shared_ptr<std::atomic<bool>> was_read;
  /// What the device's back end remembers about the elements.
  std::shared_ptr<const void> note;
};

/// Why a tensor depends on parameters along a path that no tape holds.
enum class Gap : uint8_t {
  none,
  untrained,  ///< No tape recorded it, but no optimiser holds those parameters either.
  gradient,
  unrecorded,
};

/// What a tensor was computed from, which tells a masked or stacked weight from an activation.
enum class Origin : uint8_t { constants, weights, layer };

/// What autograd knows about a tensor. The core stores it and never reads it.
struct Lineage {
  std::shared_ptr<ParameterState> parameter;
  std::weak_ptr<Recording> recording;
  int entry = -1;
  int output = 0;  ///< Which of that entry's outputs it is.
  uint64_t recorded_version = 0;
  bool is_literal = false;       ///< A C++ number in an expression, which takes no part in promotion.
  bool shows_parameter = false;  ///< A view of a parameter, or its elements in another order.
  Origin origin = Origin::constants;
  Gap gap = Gap::none;
  uint64_t gap_moment = 0;  ///< When the gap arose.
};

struct TensorState {
  std::shared_ptr<Storage> storage;
  Shape shape;
  Strides strides;
  int64_t offset = 0;
  int64_t numel = 0;
  DType dtype = DType::f32;
  Lineage lineage;
};

}  // namespace detail

struct TensorOptions {
  DType dtype = DType::f32;
  Device device = Device::cpu;
};

/// A strided view of versioned storage. Copying a Tensor copies the handle, not the elements. A
/// default-constructed one is undefined: it stands for an absent bias or gradient, and using it is an error.
///
/// Arithmetic and differentiable views are free functions, in mantissa/autograd/functions.h.
class Tensor {
 public:
  Tensor() = default;

  /// Uninitialised and row-major.
  static Tensor empty(const Shape& shape, TensorOptions options = {});
  /// Uninitialised, with the axes nested in memory in `order`, outermost first.
  static Tensor empty(const Shape& shape, const Axes& order, TensorOptions options);
  /// Uninitialised, with the shape, device and axis order of `other`.
  static Tensor empty_like(const Tensor& other, DType dtype);

  /// A CPU tensor that holds a copy of `values`, given in row-major order.
  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    Tensor tensor = empty_for_values(shape, dtype_of<T>(), values.size());
    T* element = tensor.mutable_data<T>();
    for (const T value : values) *element++ = value;
    return tensor;
  }
  template <class T>
  static Tensor from(const std::vector<T>& values) {
    return from(values, {static_cast<int64_t>(values.size())});
  }

  bool defined() const { return state_ != nullptr; }
  const Shape& shape() const { return state().shape; }
  const Strides& strides() const { return state().strides; }
  int rank() const { return shape().size(); }
  /// A negative axis counts from the end.
  int64_t size(int64_t axis) const { return shape()[resolve_axis("size", axis, rank())]; }
  int64_t numel() const { return state().numel; }
  DType dtype() const { return state().dtype; }
  Device device() const { return state().storage->memory.device(); }
  TensorOptions options() const { return {dtype(), device()}; }

  /// The axes from the widest stride to the narrowest. Broadcast axes and those of size 1 keep their place.
  Axes memory_order() const;
  /// Whether the elements fill one block, with the axes nested in `order`.
  bool is_packed(const Axes& order) const;
  bool is_contiguous() const { return is_packed(Axes::iota(rank())); }

  /// Rises whenever this tensor, or any view of its storage, is opened for writing.
  uint64_t version() const { return state().storage->version.load(std::memory_order_relaxed); }
  /// Whether both are handles to one tensor. Two views of the same elements are not.
  bool is(const Tensor& other) const { return state_ == other.state_; }
  bool shares_storage_with(const Tensor& other) const { return state().storage == other.state().storage; }
  /// Whether no other handle or view can reach these elements.
  bool is_sole_owner() const { return state_.use_count() == 1 && state_->storage.use_count() == 1; }

  /// The same elements with no history: no gradient flows through the result.
  Tensor detach() const;
  /// detach() if it is on `target`; otherwise a copy there, with the same strides and no history. Models use
  /// to_device(), which passes the gradient back.
  Tensor detach_to(Device target) const;
  /// Any view of the storage, with no history. `offset` counts from this tensor's first element.
  Tensor as_strided(const Shape& shape, const Strides& strides, int64_t offset) const;

  /// The first element of a CPU tensor. T must be the dtype's own type.
  template <class T>
  const T* data() const {
    return data_on<T>(Device::cpu);
  }
  /// As data(), and counts as a write. Ask again for each later write, so that derived copies are refreshed.
  template <class T>
  T* mutable_data() {
    return mutable_data_on<T>(Device::cpu);
  }
  /// The same for a kernel that runs on `device`, where the tensor must be.
  template <class T>
  const T* data_on(Device device) const {
    check_access(dtype_of<T>(), device);
    return reinterpret_cast<const T*>(bytes());
  }
  template <class T>
  T* mutable_data_on(Device device) {
    check_access(dtype_of<T>(), device);
    return reinterpret_cast<T*>(mutable_bytes());
  }
  const std::byte* bytes() const;
  std::byte* mutable_bytes();

  /// The only element, converted to T: bool, uint8_t, int32_t, int64_t, float or double. Waits for the
  /// device.
  template <class T = float>
  T item() const;
  /// Every element in row-major order, converted to one of the same types.
  template <class T = float>
  std::vector<T> to_vector() const;

  /// For the library's own layers.
  detail::TensorState& state() const {
    if (!state_) throw_undefined();
    return *state_;
  }

 private:
  static Tensor empty_for_values(const Shape& shape, DType dtype, size_t count);
  [[noreturn]] static void throw_undefined();
  void check_access(DType wanted, Device reader) const;

  std::shared_ptr<detail::TensorState> state_;
};

/// How images [N, C, H, W] and filters [out, in, H, W] lie in memory.
inline Axes channels_last() { return {0, 2, 3, 1}; }

/// The values, shape and dtype. Large tensors show their edges only.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace mantissa
