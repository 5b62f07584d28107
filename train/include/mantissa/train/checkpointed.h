#pragma once

#include <concepts>
#include <functional>

#include "mantissa/core/tensor_map.h"

namespace mantissa::train {

/// Has a method that gives handles to its own tensors, to save or to load into.
template <class Object>
concept HasState = requires(const Object& object) {
  { object.state() } -> std::convertible_to<TensorMap>;
};

/// Tensors of your own that a run saves in its checkpoint, and that it fills in place when it resumes.
class Checkpointed {
 public:
  /// Calls `object.state()` at each save. The object must outlive the run.
  template <HasState Object>
  Checkpointed(const Object& object) : tensors_([&object] { return object.state(); }) {}
  /// Reads the variable at each save, so you may assign another tensor to it. It must outlive the run.
  Checkpointed(const Tensor& variable) : tensors_([&variable] { return TensorMap{{"value", variable}}; }) {}
  /// Handles to tensors that are updated in place, such as another model's state_dict().
  Checkpointed(TensorMap handles) : tensors_([handles = std::move(handles)] { return handles; }) {}
  template <HasState Object>
  Checkpointed(const Object&& temporary) = delete;
  Checkpointed(const Tensor&& temporary) = delete;

  TensorMap tensors() const { return tensors_(); }

 private:
  std::function<TensorMap()> tensors_;
};

}  // namespace mantissa::train
