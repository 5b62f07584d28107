#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "mantissa/autograd/journal.h"
#include "mantissa/autograd/op.h"
#include "mantissa/core/philox.h"

namespace mantissa::detail {

using Tensors = std::vector<Tensor>;

/// Where an input's gradient goes: to a parameter, to an output of an earlier entry, or nowhere.
struct Source {
  std::shared_ptr<ParameterState> parameter;
  int entry = -1;
  int output = 0;
  Shape shape;
  DType dtype = DType::f32;          ///< That of its gradient.
  Gap gap = Gap::none;               ///< Set if it should have a gradient, which the tape cannot follow.
  bool is_earlier_gradient = false;  ///< Whether it comes from a gradient of before the tape.

  bool needs_grad() const { return parameter != nullptr || entry >= 0; }
};

inline constexpr std::string_view captured_tensor_message =
    ": the body of a composite uses a tensor that needs a gradient and is not among its inputs";

struct SavedTensor {
  Tensor tensor;
  uint64_t version = tensor.defined() ? tensor.version() : 0;
  int input = -1, output = -1;  ///< Which of the op's it is, if either.

  /// Throws if it has been written to since.
  const Tensor& checked(std::string_view op) const;
};

/// A tensor as an op found it, without keeping it alive.
struct Reading {
  std::weak_ptr<Storage> storage;
  uint64_t version;
};

/// A composite's body, on a tape of its own.
struct RecordedBody {
  std::shared_ptr<Recording> tape;
  std::vector<Source> inputs, outputs;
};

/// What an entry in a checkpointed block keeps in place of its saved tensors.
struct Recomputation {
  int block = 0;                    ///< The first entry of its block.
  std::vector<SavedTensor> inputs;  ///< Undefined for those that the block computes.
  std::vector<bool> is_written;     ///< Whether the op writes to each input.
  std::vector<RandomSequence> draws;
  bool saves = false;   ///< Whether it saves any tensor.
  bool is_due = false;  ///< Whether it does, and lacks them now.
};

/// One op on the tape. Its sources describe the inputs as they were before any cast, so casts need no
/// entries.
struct Entry {
  std::unique_ptr<Op> op;
  std::vector<Source> sources;
  std::vector<SavedTensor> saved;
  std::unique_ptr<RecordedBody> body;
  std::unique_ptr<Recomputation> recomputation;
  DType dtype = DType::f32;
  bool tf32 = false;
  Rounder rounder;
  std::weak_ptr<const Scope> scope;

  // Set by Recording::append().
  int first_value = 0, output_count = 0;  ///< The tape numbers the outputs of all its entries in one run.
  bool leads_to_parameter = false;        ///< Or to a gap, where backward has something to say.
  bool is_link = false;                   ///< Observers are not told of it.
  bool is_of_gradient = false;  ///< Whether a backward pass recorded it, out of the observers' sight.
  bool is_of_weights_alone = false;

  /// Whether the gradients that it passes on are the same whatever its recorded inputs hold.
  bool is_affine() const;
  bool adds_inputs() const;
};

/// The contents of a Tape. Tensors point to it weakly, so holding one keeps no history alive.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  bool is_open() const { return is_open_; }
  /// Null once a backward pass has handed it to the parameters.
  Journal* journal() const { return journal_.get(); }

  int size() const { return static_cast<int>(entries_.size()); }
  Entry& entry(int index) const { return *entries_[index]; }
  void free_entry(int index) { entries_[index].reset(); }
  int value_of(const Source& source) const { return entry(source.entry).first_value + source.output; }
  DType grad_dtype(int value) const { return grad_dtypes_[value]; }

  /// `op` names the caller in errors.
  Source source_of(std::string_view op, const Tensor& tensor) const;
  /// Marks the outputs, which nothing else refers to yet, as the results of the new entry.
  void append(std::unique_ptr<Entry> added, Tensor& output, std::span<Tensor> more_outputs = {});
  /// `values` as a recorded tensor whose gradient goes to `source`, in f32 and otherwise unchanged. It also
  /// counts as depending on `related`, with a gradient of zero.
  Tensor link(const Source& source, const Tensor& values, const std::vector<Source>& related = {});

  /// Throws if the gradient of `source` cannot be followed. `op` took it as an input, and is empty for the
  /// loss.
  void refuse_gap(const Source& source, std::string_view op) const;
  void backward(const Tensor& output, const Tensor& grad, const Tensor& scale);
  Tensor averaged_terms(const Tensor& loss) const;

  std::optional<std::vector<Reading>> body_readings;  ///< Set for a composite's body: its ops' inputs.
  std::optional<int> open_block;    ///< The first entry of the checkpointed block that is being recorded.
  bool is_differentiating = false;  ///< Whether the new entries are those of a recorded backward pass.

 private:
  bool has_held_parameter_ = false;
  std::vector<std::unique_ptr<Entry>> entries_;
  std::vector<DType> grad_dtypes_;
  std::shared_ptr<Journal> journal_ = std::make_shared<Journal>();
  std::atomic<bool> is_open_ = true;
};

}  // namespace mantissa::detail
