// Finds the layers that a module holds as plain members, without add(), by where they lie in memory.

#include <algorithm>
#include <mutex>

#include "mantissa/core/error.h"
#include "mantissa/nn/module.h"

namespace mantissa::nn {
namespace {

struct LiveModules {
  struct Extent {
    ModuleBase* module;
    uintptr_t end;
  };

  /// Never destroyed, as a static module may outlive it.
  static LiveModules& all() {
    static auto* const modules = new LiveModules();
    return *modules;
  }

  std::mutex mutex;
  std::map<uintptr_t, Extent> by_address;
};

std::string place_of(const Scope& host) { return host.path().empty() ? "the model" : host.path(); }

}  // namespace

ModuleBase::ModuleBase(void* object, size_t size) {
  LiveModules& live = LiveModules::all();
  const std::lock_guard lock(live.mutex);
  const auto address = reinterpret_cast<uintptr_t>(this);
  const auto own =
      live.by_address
          .insert_or_assign(address, LiveModules::Extent{this, reinterpret_cast<uintptr_t>(object) + size})
          .first;
  if (own == live.by_address.begin()) return;
  // The module just below is the host, or a member of it, or neither.
  host_ = std::prev(own)->second.module;
  while (host_ != nullptr && live.by_address.at(reinterpret_cast<uintptr_t>(host_)).end <= address)
    host_ = host_->host_;
  if (host_ != nullptr) host_->plain_members_.push_back(this);
}

ModuleBase::~ModuleBase() {
  LiveModules& live = LiveModules::all();
  const std::lock_guard lock(live.mutex);
  live.by_address.erase(reinterpret_cast<uintptr_t>(this));
  if (host_ != nullptr) std::erase(host_->plain_members_, this);
}

bool ModuleBase::is_training() const {
  if (const ModuleBase* host = root().host_;
      is_training_ && host != nullptr && !host->is_training_ && Scope::current() == &scope_) {
    throw Error("a layer of ", place_of(host->scope_),
                " is still in training mode, as eval() reaches only layers that were made with add()");
  }
  return is_training_;
}

void ModuleBase::require_listed_layers() const {
  for (const ModuleBase* member : plain_members_) {
    if (std::ranges::any_of(member->parameters(), &Parameter::requires_grad)) {
      throw Error(place_of(scope_),
                  " has a layer that was not made with add(), so its parameters would not be "
                  "saved; make it with add(), or else freeze it");
    }
  }
  for (const auto& child : children_) child->require_listed_layers();
}

}  // namespace mantissa::nn
