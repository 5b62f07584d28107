#pragma once

#include <map>

#include "mantissa/nn/module.h"

namespace mantissa::nn {

/// What happens on this thread during one skip_init().
class SkippedInit {
 public:
  SkippedInit();
  ~SkippedInit();
  SkippedInit(const SkippedInit&) = delete;
  SkippedInit& operator=(const SkippedInit&) = delete;

  /// The innermost, or null.
  static SkippedInit* current();

  Tensor in_place_of_draw(const Shape& shape);
  void note_module(const ModuleBase& module) { modules_[&module] = module.scope().handle(); }
  void note_loaded(const Tensor& tensor) { loaded_[tensor.state().storage] = tensor.version(); }

  void require_all_loaded() const;

 private:
  using StorageHandle = std::weak_ptr<detail::Storage>;

  bool is_loaded(const Tensor& tensor) const;

  SkippedInit* outer_;
  std::vector<StorageHandle> placeholders_;
  std::map<const ModuleBase*, std::weak_ptr<const Scope>> modules_;  ///< The handle expires with its module.
  std::map<StorageHandle, uint64_t, std::owner_less<>> loaded_;      ///< With the version that loading left.
};

}  // namespace mantissa::nn
