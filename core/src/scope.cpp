#include "mantissa/core/scope.h"

#include <atomic>
#include <utility>

#include "mantissa/core/context.h"

namespace mantissa {
namespace {

std::atomic<uint64_t> next_id = 0;

}  // namespace

Scope::Scope() : id_(next_id++) {}

void Scope::adopt(Scope& child, std::string name) {
  child.name_ = std::move(name);
  child.parent_ = this;
  children_.push_back(&child);
}

std::string Scope::path() const { return parent_ == nullptr ? "" : child_path(parent_->path(), name_); }

const Scope* Scope::current() { return detail::context().scopes.innermost_or({}).scope; }

int Scope::next_ordinal() {
  ScopeGuard::Visit* visit = detail::context().scopes.innermost();
  return visit != nullptr ? visit->ordinal++ : 0;
}

std::string child_path(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

ScopeGuard::ScopeGuard(const Scope& scope) : guard_(detail::context().scopes, {&scope, 0}) {}

}  // namespace mantissa
