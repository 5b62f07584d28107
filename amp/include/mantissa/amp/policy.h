#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "mantissa/autograd/op_def.h"
#include "mantissa/core/dtype.h"

namespace mantissa::amp {

/// How much of a model runs in 16 bits, under the names that apex gave the levels.
enum class OptLevel : uint8_t {
  O0,  ///< Nothing.
  O1,  ///< Each op follows its precision class.
  O2,  ///< All but the losses, from working copies of fp32 master weights.
  O3,  ///< The same ops, from weights stored in 16 bits, with no masters and no loss scaling.
};

std::string to_string(OptLevel level);
OptLevel parse_opt_level(std::string_view name);

/// "fp32", "bf16" or "fp16".
std::string precision_name(DType dtype);
DType parse_precision(std::string_view name);

/// Runs every op of the layers that match, and of the layers inside them, in one dtype.
struct LayerRule {
  std::string pattern;  ///< A module path, or a shell-style pattern such as "encoder.layers.*.fc1".
  DType dtype = DType::f32;
};

/// The precision of a run. It is immutable: each edit returns a new policy.
///
/// For each op, a layer rule outranks the allow and deny lists, which outrank the op's own class.
class Policy {
 public:
  /// fp32 at any level and any dtype at O0 are the same policy, which casts nothing.
  explicit Policy(DType dtype = DType::f32, OptLevel level = OptLevel::O1);
  static Policy fp32() { return Policy(); }
  /// fp32, except that products and convolutions round their operands to 10 bits of fraction.
  static Policy tf32();
  static Policy bf16(OptLevel level = OptLevel::O1) { return Policy(DType::bf16, level); }
  static Policy fp16(OptLevel level = OptLevel::O1) { return Policy(DType::f16, level); }

  /// Runs the named op in the policy's dtype, and takes it off the deny list.
  [[nodiscard]] Policy allow(std::string_view op) const;
  /// Runs the named op in strict f32, and takes it off the allow list.
  [[nodiscard]] Policy deny(std::string_view op) const;
  /// Runs the matching layers in strict f32.
  [[nodiscard]] Policy exempt(std::string_view layers) const { return with_layers(layers, DType::f32); }
  /// Adds a LayerRule. Where several match one layer, the last wins; a rule for an inner layer beats its
  /// parent's.
  [[nodiscard]] Policy with_layers(std::string_view layers, DType dtype) const;
  /// The same lists and rules around another level and precision: "fp32", "tf32", "bf16" or "fp16".
  [[nodiscard]] Policy with_precision(std::string_view name, OptLevel level) const;

  /// One of those names.
  std::string precision() const;
  bool uses_tf32() const { return tf32_; }
  DType dtype() const { return dtype_; }
  OptLevel level() const { return level_; }
  const std::vector<const OpDef*>& allowed() const { return allowed_; }
  const std::vector<const OpDef*>& denied() const { return denied_; }
  const std::vector<LayerRule>& layer_rules() const { return layer_rules_; }

  /// Whether fp16 appears anywhere, below O3. Its range is too narrow for small gradients; bf16 has fp32's.
  bool needs_loss_scaling() const;

 private:
  DType dtype_;
  OptLevel level_;
  bool tf32_ = false;
  std::vector<const OpDef*> allowed_;
  std::vector<const OpDef*> denied_;
  std::vector<LayerRule> layer_rules_;
};

/// The policy as one line of JSON, in the format that load_policy() reads.
std::string to_json(const Policy& policy);
/// A mistake in the file is an InputError that names its key.
Policy load_policy(const std::filesystem::path& path);

}  // namespace mantissa::amp
