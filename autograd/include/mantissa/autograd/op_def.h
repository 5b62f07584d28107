#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "mantissa/core/error.h"

namespace mantissa {

/// What autocast does to an op's operands, unless a list or a layer rule says otherwise.
enum class PrecisionClass : uint8_t {
  lower,   ///< Casts them to the policy's 16-bit type.
  fp32,    ///< Casts them to f32.
  widest,  ///< Casts them to the widest among them.
  as_is,   ///< Follows the first of them, unless one that is no parameter is f32.
};

std::string to_string(PrecisionClass precision);

/// What an input is to its op. Activations, weights and biases are the op's operands, and share one dtype.
enum class Role : uint8_t {
  activation,
  weight,
  bias,
  state,  ///< Always f32, as a norm's gains are.
  index,  ///< Indices or a mask, which are never cast.
};

enum class OpKind : uint8_t {
  arithmetic,
  loss,   ///< Keeps its class at O2 and O3.
  copy,   ///< Picks or repeats values, so a composite's body needs no wider arithmetic.
  exact,  ///< Only moves or compares values, so no policy casts its operands.
};

/// What happens when no operand is floating.
enum class Integers : uint8_t { refuse, to_float, keep };

struct OpTraits {
  OpKind kind = OpKind::arithmetic;
  Integers integers = Integers::refuse;
  /// Whether the op hands its operands and results to its Rounder itself, as a product does. For any other
  /// op, the tape rounds what goes in and comes out.
  bool uses_rounder = false;
  /// Whether its kernels read 16-bit operands as they are when it runs in f32, which saves their wide copies.
  bool widens_itself = false;
  /// The ONNX operator that takes the same inputs and attributes, if there is one.
  std::string_view onnx;
};

/// An op's name and precision policy. There is no way to make one without them.
class OpDef {
 public:
  /// `name` must outlive the definition. The last of `roles` also serves any further inputs.
  constexpr OpDef(std::string_view name, PrecisionClass precision, std::initializer_list<Role> roles,
                  OpTraits traits = {})
      : name_(name), precision_(precision), traits_(traits) {
    if (roles.size() == 0 || roles.size() > max_roles)
      throw Error(name, ": an op has 1 to ", max_roles, " roles");
    for (const Role role : roles) roles_[role_count_++] = role;
  }

  constexpr std::string_view name() const { return name_; }
  constexpr PrecisionClass precision() const { return precision_; }
  constexpr OpKind kind() const { return traits_.kind; }
  constexpr Integers integers() const { return traits_.integers; }
  constexpr bool uses_rounder() const { return traits_.uses_rounder; }
  constexpr bool widens_itself() const { return traits_.widens_itself; }
  constexpr std::string_view onnx() const { return traits_.onnx; }
  constexpr Role role(size_t input) const { return roles_[input < role_count_ ? input : role_count_ - 1]; }
  constexpr bool is_operand(size_t input) const { return role(input) <= Role::bias; }

 private:
  static constexpr size_t max_roles = 8;

  std::string_view name_;
  PrecisionClass precision_;
  OpTraits traits_;
  std::array<Role, max_roles> roles_{};
  size_t role_count_ = 0;
};

/// Makes a user's op known to the allow and deny lists, and returns the definition that its Op must use. It
/// may share its name with a built-in op, and a list that has that name then covers both.
const OpDef& register_op(const OpDef& op);

/// The built-in ops, and then the registered ones.
std::vector<const OpDef*> registered_ops();

/// A user's op goes before a built-in one. Throws an InputError that lists the near misses if no op has this
/// name.
const OpDef& find_op(std::string_view name);

bool is_built_in(const OpDef& op);

}  // namespace mantissa
