#pragma once

#include <filesystem>

#include "mantissa/train/trainer.h"

namespace mantissa::train {

/// A layer's ops of one name. Times are milliseconds a step, the median over the steps.
struct ProfiledOp {
  std::string layer, op;
  std::string format;  ///< That of its result, or of a recipe's operands.
  std::string kernel;  ///< For products and convolutions.
  bool emulated = false;
  double forward_ms = 0, backward_ms = 0;
  double cast_ms = 0;      ///< The part of those two that went into casts and quantisers.
  double fp32_ms = 0;      ///< Both passes of the same batch in fp32.
  int64_t peak_bytes = 0;  ///< Of all tensors, while it ran.

  double total_ms() const { return forward_ms + backward_ms; }
};

struct Profile {
  std::string precision;
  int64_t steps = 0;
  std::vector<ProfiledOp> ops;  ///< In the order of the forward pass.
  double update_ms = 0;         ///< From the end of backward to the end of the step.
  double step_ms = 0;
  int64_t peak_bytes = 0;
  /// What the forward pass saves for backward.
  int64_t saved_bytes = 0, fp32_saved_bytes = 0;
};

/// The slowest ops first.
Table profile_table(const Profile& profile);
/// Sentences on whether the precision saved time and memory against fp32, and if not, why.
std::vector<std::string> profile_findings(const Profile& profile);

/// Times each op of the steps that are taken through it, and of the same batches in fp32, which changes no
/// result. The first step builds the kernels' plans, so it is used only if no other step was timed. A GPU
/// waits after every op, so there small ops look slower than they are.
class Profiler {
 public:
  explicit Profiler(Trainer& trainer);
  ~Profiler();

  /// As Trainer::step().
  StepResult step(const std::function<Tensor()>& loss);
  StepResult step(const std::vector<int64_t>& sizes, const std::function<Tensor(size_t micro_batch)>& loss);
  int64_t steps() const;

  Profile profile() const;
  /// In Chrome's trace format, which Perfetto and chrome://tracing show.
  void write_trace(const std::filesystem::path& path) const;

 private:
  struct TimedStep;

  StepResult time(std::span<const WeightedLoss> losses, const std::function<StepResult()>& step);

  Trainer& trainer_;
  std::vector<TimedStep> steps_;
};

}  // namespace mantissa::train
