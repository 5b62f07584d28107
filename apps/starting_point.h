#pragma once

#include "train_flags.h"

#include "mantissa/core/file.h"
#include "mantissa/data/split.h"
#include "mantissa/train/checkpoint.h"

namespace mantissa::apps {

/// The setting that holds a run's data::Split. The first release has none.
inline constexpr const char* split_setting = "split";
std::string name_of(data::Split split);

/// The earlier work that a run builds on: the checkpoint that it resumes, or else what --init names.
class StartingPoint {
 public:
  explicit StartingPoint(const TrainFlags& flags);

  bool is_resumed() const { return is_resumed_; }
  /// Those that the run must load itself. A resumed one gets its own from the checkpoint.
  const std::optional<std::filesystem::path>& weights() const { return weights_; }
  /// Those that came with the weights: in their checkpoint, or else beside them.
  FileSource files() const;
  /// The files of --init.
  std::vector<std::filesystem::path> inputs() const;

  /// The name of the model that the weights are for, if their config.json gives one of ours.
  std::optional<std::string> model() const;
  /// One of the earlier run's. Empty if it had none of that name.
  std::string setting(const std::string& name) const;
  /// How the earlier run held out test samples, if it was one of ours.
  data::Split split() const;
  /// For a run that holds out other samples than that did.
  std::string describe_other_split() const;

 private:
  bool is_resumed_ = false;
  std::optional<std::filesystem::path> weights_;
  std::optional<std::filesystem::path> checkpoint_;
  train::CheckpointInfo earlier_;
};

}  // namespace mantissa::apps
