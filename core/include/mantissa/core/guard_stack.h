#pragma once

#include <atomic>
#include <memory>

namespace mantissa {

/// The values that the guards of one kind have put in force on one thread. A guard only marks its own link
/// when it ends, so guards may end in any order, and on any thread.
template <class Value>
class GuardStack {
  struct Link {
    Link(Value given, std::shared_ptr<Link> next) : value(given), outer(std::move(next)) {}

    Value value;
    std::shared_ptr<Link> outer;
    std::atomic<bool> has_ended = false;
  };

 public:
  class Guard {
   public:
    Guard(GuardStack& stack, Value value) {
      stack.drop_ended_links();
      stack.top_ = link_ = std::make_shared<Link>(value, stack.top_);
    }
    ~Guard() { link_->has_ended.store(true, std::memory_order_relaxed); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    std::shared_ptr<Link> link_;
  };

  /// The value of the innermost guard that `accepts` takes, or null. `accepts` must not make guards.
  template <class Accepts>
  Value* find(Accepts accepts) const {
    for (Link* link = top_.get(); link != nullptr; link = link->outer.get()) {
      if (!link->has_ended.load(std::memory_order_relaxed) && accepts(link->value)) return &link->value;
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
  void drop_ended_links() {
    for (std::shared_ptr<Link>* link = &top_; *link;) {
      if ((*link)->has_ended.load(std::memory_order_relaxed)) {
        *link = std::shared_ptr((*link)->outer);
      } else {
        link = &(*link)->outer;
      }
    }
  }

  std::shared_ptr<Link> top_;
};

}  // namespace mantissa
