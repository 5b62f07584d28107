#pragma once

#include "trainers/flags/train_flags.h"

#include "mantissa/core/file.h"
#include "mantissa/data/split.h"
#include "mantissa/train/checkpoint.h"

namespace mantissa::apps {

/// The setting that holds a run's data::Split. The first release has none.
inline constexpr const char* split_setting = "split";
std::string split_name(data::Split split);

enum class HeldOut : uint8_t {
  none,                 ///< The data has a test set.
  same_as_earlier_run,  ///< Just what the earlier run did, by position or up to the limit.
  capped,               ///< By content, but fewer than their share.
  full_fraction,
};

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
  /// Adds the setting that says whether a run's weights stay clear of all that is held out by content. Gives
  /// a note if they may have been trained on this run's own held-out samples.
  std::optional<std::string> check_test_leakage(train::Settings& settings, HeldOut held_out,
                                                bool may_share_data) const;

 private:
  bool is_resumed_ = false;
  std::optional<std::filesystem::path> weights_;
  std::optional<std::filesystem::path> checkpoint_;
  train::CheckpointInfo earlier_;
};

}  // namespace mantissa::apps
