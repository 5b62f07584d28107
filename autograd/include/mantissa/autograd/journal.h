#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <unordered_set>
#include <vector>

#include "mantissa/autograd/parameter_audit.h"

namespace mantissa {

/// What a forward and backward pass did besides finding gradients. It starts with a Tape and then stays with
/// the gradients, so that whichever step uses them can commit or undo it all. It is for the library's layers.
class Journal : public std::enable_shared_from_this<Journal> {
 public:
  /// State that moves on only if a step counts, as delayed scaling's history does.
  class Participant {
   public:
    virtual ~Participant() = default;
    virtual void before_update() = 0;
    /// `counted` is one bool.
    virtual void end_step(const Tensor& counted) = 0;
    virtual void discard_step() = 0;
  };

  /// What the pass's policy says of master weights.
  struct Masters {
    bool are_narrow = false;
    bool round_stochastically = false;

    void add(Masters other) {
      are_narrow |= other.are_narrow;
      round_stochastically |= other.round_stochastically;
    }
  };

  /// Visits those of this thread's unused tapes, also while a NoGrad pauses them.
  static void for_each_open(const std::function<void(Journal&)>& visit);

  /// When its tape was made.
  uint64_t moment() const { return moment_; }

  /// Remembers the values of a tensor that the pass may write to, unless it already has.
  void keep(const Tensor& tensor);
  /// The same for a buffer, which may also be replaced by another tensor.
  void keep(const std::shared_ptr<Tensor>& buffer);
  /// True only the first time, so that a model's buffers are looked for once.
  bool meets(const Scope& model) { return models_.insert(model.id()).second; }
  void enlist(const std::shared_ptr<Participant>& participant);

  /// For a finished backward pass. It forgets the tensors that did not change, unless told to keep them.
  void close();
  void keep_unchanged() { keeps_unchanged_ = true; }
  /// Takes over from a later pass of the same step, so that accumulating needs no more memory.
  void absorb(Journal& later);

  // A step gives these its passes from the latest to the earliest.

  bool awaits_verdict() const { return !kept_.empty() || !participants_.empty(); }
  void before_update();
  /// Puts the kept tensors back unless `counted`, one bool, is true.
  void end_step(const Tensor& counted);
  void discard_step();

  /// Optimisers go by the moment of their making.
  void note_step(uint64_t optimizer);
  const std::set<uint64_t>& stepped_by() const { return stepped_by_; }
  /// Whether the thread that stepped on it has since run another backward pass.
  bool is_superseded() const { return is_superseded_; }

  Masters masters;
  ParameterAudit audit;
  /// The optimisers that took earlier steps whose gradients were dropped from a step on this pass.
  std::set<uint64_t> rivals;

 private:
  struct Kept {
    std::shared_ptr<Tensor> place;
    Tensor original, values;
    uint64_t version;
    std::optional<uint64_t> version_after_step;

    bool has_changed() const { return !place->is(original) || original.version() != version; }
    void restore() const;
    void restore_unless(const Tensor& counted) const;
  };

  uint64_t moment_ = next_moment();
  std::vector<Kept> kept_;
  std::unordered_set<const void*> seen_;
  std::set<uint64_t> models_, stepped_by_;
  std::vector<std::shared_ptr<Participant>> participants_;
  bool keeps_unchanged_ = false;
  std::atomic<bool> is_superseded_ = false;
};

}  // namespace mantissa
