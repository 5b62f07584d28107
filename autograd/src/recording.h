#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "mantissa/autograd/journal.h"
#include "mantissa/autograd/op.h"

namespace mantissa::detail {

/// Where an input's gradient goes: to a parameter, to an earlier entry, or nowhere.
struct Source {
  std::shared_ptr<ParameterState> parameter;
  int entry = -1;
  Shape shape;
  DType dtype = DType::f32;          ///< That of its gradient.
  Gap gap = Gap::none;               ///< Set if it should have a gradient, which the tape cannot follow.
  bool is_earlier_gradient = false;  ///< Whether it comes from a gradient of before the tape.

  bool needs_grad() const { return parameter != nullptr || entry >= 0; }
};

struct SavedTensor {
  Tensor tensor;
  uint64_t version = 0;
};

/// One op on the tape. Its sources describe the inputs as they were before any cast, so casts need no
/// entries.
struct Entry {
  std::unique_ptr<Op> op;
  std::vector<Source> sources;
  std::vector<SavedTensor> saved;
  DType grad_dtype = DType::f32;
  bool tf32 = false;
  bool is_term_of_loss = true;  ///< Until backward finds that it reaches the loss other than through a sum.
  Rounder rounder;
  std::weak_ptr<const Scope> scope;
  Tensor grad;  ///< The sum so far of the gradients of the output.
};

using Totals = std::unordered_map<std::shared_ptr<ParameterState>, Tensor>;

/// The contents of a Tape. Tensors point to it weakly, so holding one keeps no history alive.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  bool is_open() const { return is_open_; }
  /// Null once a backward pass has handed it to the parameters.
  Journal* journal() const { return journal_.get(); }

  /// `op` names the caller in errors.
  Source source_of(std::string_view op, const Tensor& tensor) const;
  /// Marks `output`, which nothing else refers to yet, as the result of `entry`.
  void append(Entry entry, Tensor& output);
  void backward(const Tensor& output, const Tensor& grad, const Tensor& scale);

 private:
  void refuse_gap(const Source& source, std::string_view op) const;
  void refuse_gaps(const Entry& entry) const;
  Totals find_gradients(const Source& root, const Tensor& grad, const Tensor& scale);

  bool has_held_parameter_ = false;
  std::vector<Entry> entries_;
  std::shared_ptr<Journal> journal_ = std::make_shared<Journal>();
  std::atomic<bool> is_open_ = true;
};

}  // namespace mantissa::detail
