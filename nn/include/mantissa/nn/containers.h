#pragma once

#include <functional>
#include <vector>

#include "mantissa/nn/module.h"

// As in PyTorch, their layers are named "0", "1" and so on.

namespace mantissa::nn {

/// Gives each layer's output to the next.
class Sequential : public Module<Sequential> {
 public:
  /// Builds a layer from `arguments`, and puts it last.
  template <class Layer, class... Arguments>
  Layer& append(Arguments&&... arguments) {
    auto& layer = add<Layer>(std::to_string(layers_.size()), std::forward<Arguments>(arguments)...);
    layers_.emplace_back(std::ref(layer));
    return layer;
  }

  Tensor forward(Tensor x) const {
    for (const auto& layer : layers_) x = layer(x);
    return x;
  }

 private:
  std::vector<std::function<Tensor(const Tensor&)>> layers_;
};

/// Layers of one type, for their owner to call.
template <class Layer>
class ModuleList : public ModuleBase {
 public:
  /// Builds each from the same `arguments`.
  template <class... Arguments>
  explicit ModuleList(int64_t count, const Arguments&... arguments) {
    for (int64_t i = 0; i < count; ++i) layers_.emplace_back(add<Layer>(std::to_string(i), arguments...));
  }

  size_t size() const { return layers_.size(); }
  Layer& operator[](size_t index) const { return layers_.at(index); }
  auto begin() const { return layers_.begin(); }
  auto end() const { return layers_.end(); }

 private:
  std::vector<std::reference_wrapper<Layer>> layers_;
};

}  // namespace mantissa::nn
