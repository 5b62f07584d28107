#pragma once

#include <type_traits>

#include "mantissa/core/text.h"
#include "mantissa/ops/matmul.h"

namespace mantissa::nn {

/// Builds a layer's extra_repr(), which leaves out the options that have their defaults:
///
///     return LayerSettings(inputs, ", ", outputs).add("bias", bias.defined(), true);
class LayerSettings {
 public:
  /// Starts with what is always shown, joined as concat() does.
  template <class... Parts>
  explicit LayerSettings(const Parts&... parts) : text_(concat(parts...)) {}

  template <class Value>
  LayerSettings& add(std::string_view name, const Value& value, const std::type_identity_t<Value>& usual) {
    if (value == usual) return *this;
    if constexpr (std::is_same_v<Value, bool>) {
      return append(name, value ? "true" : "false");
    } else {
      return append(name, concat(value));
    }
  }
  LayerSettings& add(Activation activation) {
    if (activation == Activation::none) return *this;
    return append("activation", activation == Activation::relu ? "relu" : "gelu");
  }

  operator std::string() const { return text_; }

 private:
  LayerSettings& append(std::string_view name, std::string_view value) {
    text_ += concat(text_.empty() ? "" : ", ", name, "=", value);
    return *this;
  }

  std::string text_;
};

}  // namespace mantissa::nn
