#pragma once

#include "train_flags.h"

#include "mantissa/train/checkpoint.h"

namespace mantissa::apps {

/// The earlier work that a run builds on: the checkpoint that it resumes, or else what --init names.
class StartingPoint {
 public:
  explicit StartingPoint(const TrainFlags& flags);

  bool is_resumed() const { return is_resumed_; }
  /// Those that the run must load itself. A resumed one gets its own from the checkpoint.
  const std::optional<std::filesystem::path>& weights() const { return weights_; }

  struct File {
    std::filesystem::path path;  ///< For messages.
    std::string contents;
  };
  /// One that came with the weights: in their checkpoint, or else beside them.
  std::optional<File> file(const std::string& name) const;

  /// The name of the model that the weights are for, if their config.json gives one of ours.
  std::optional<std::string> model() const;

 private:
  bool is_resumed_ = false;
  std::optional<std::filesystem::path> weights_;
  std::optional<std::filesystem::path> checkpoint_;
  train::Files checkpoint_files_;
};

}  // namespace mantissa::apps
