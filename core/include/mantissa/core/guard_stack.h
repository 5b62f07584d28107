#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace mantissa {

/// The values that the guards of one kind have put in force. A guard only marks its own link when it ends, so
/// guards may end in any order and on any thread, and a copy of the stack sees them end.
template <class Value>
class GuardStack {
  struct Link {
    explicit Link(Value given) : value(given) {}

    Value value;
    std::atomic<bool> has_ended = false;
  };

 public:
  class Guard {
   public:
    Guard(GuardStack& stack, Value value) : link_(std::make_shared<Link>(value)) {
      std::erase_if(stack.links_, [](const std::shared_ptr<Link>& link) { return link->has_ended.load(); });
      stack.links_.push_back(link_);
    }
    ~Guard() { link_->has_ended.store(true, std::memory_order_relaxed); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    std::shared_ptr<Link> link_;
  };

  /// The value of the innermost guard that `accepts` takes, or null. `accepts` must not add to this stack.
  template <class Accepts>
  Value* find(Accepts accepts) const {
    for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
      if (!(*link)->has_ended.load(std::memory_order_relaxed) && accepts((*link)->value))
        return &(*link)->value;
    }
    return nullptr;
  }

  Value* innermost() const {
    return find([](const Value&) { return true; });
  }

  Value innermost_or(Value otherwise) const {
    const Value* value = innermost();
    return value != nullptr ? *value : otherwise;
  }

 private:
  std::vector<std::shared_ptr<Link>> links_;  ///< The outermost first.
};

}  // namespace mantissa
