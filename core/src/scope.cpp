#include "mantissa/core/scope.h"

#include <atomic>
#include <utility>

namespace mantissa {
namespace {

std::atomic<uint64_t> next_id = 0;
thread_local const Scope* current_scope = nullptr;
thread_local int current_ordinal = 0;

}  // namespace

Scope::Scope() : id_(next_id++) {}

void Scope::adopt(Scope& child, std::string name) {
  child.name_ = std::move(name);
  child.parent_ = this;
  children_.push_back(&child);
}

std::string Scope::path() const { return parent_ == nullptr ? "" : child_path(parent_->path(), name_); }

const Scope* Scope::current() { return current_scope; }

int Scope::next_ordinal() { return current_ordinal++; }

std::string child_path(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

ScopeGuard::ScopeGuard(const Scope& scope)
    : outer_(std::exchange(current_scope, &scope)), outer_ordinal_(std::exchange(current_ordinal, 0)) {}

ScopeGuard::~ScopeGuard() {
  current_scope = outer_;
  current_ordinal = outer_ordinal_;
}

}  // namespace mantissa
