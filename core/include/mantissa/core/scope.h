#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "mantissa/core/guard_stack.h"

namespace mantissa {

/// A named place in a model's tree. Each module has one, so policies and observers can tell where an op runs
/// without knowing what a module is.
class Scope {
 public:
  Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// `child` must live as long as this scope.
  void adopt(Scope& child, std::string name);

  /// Never reused, unlike an address.
  uint64_t id() const { return id_; }
  const std::string& name() const { return name_; }
  const std::vector<const Scope*>& children() const { return children_; }
  /// As "encoder.layers.0"; empty for a root.
  std::string path() const;
  const Scope& root() const { return parent_ != nullptr ? parent_->root() : *this; }
  /// For what may outlive this scope, as a tape may. It expires with the scope.
  std::weak_ptr<const Scope> handle() const { return self_; }

  /// The innermost scope that this thread has entered, or null.
  static const Scope* current();
  /// Counts its own calls since this thread entered the current scope, from 0. It tells apart the ops of one
  /// call of a module.
  static int next_ordinal();

 private:
  uint64_t id_;
  std::string name_;
  const Scope* parent_ = nullptr;
  std::vector<const Scope*> children_;
  std::shared_ptr<const Scope> self_{this, [](const Scope*) {}};
};

/// `parent.name`, or `name` alone under a root.
std::string child_path(const std::string& parent, const std::string& name);

/// Makes a scope current on this thread for the guard's lifetime.
class ScopeGuard {
 public:
  explicit ScopeGuard(const Scope& scope);

  struct Visit {
    const Scope* scope;
    int ordinal;
  };

 private:
  GuardStack<Visit>::Guard guard_;
};

}  // namespace mantissa
