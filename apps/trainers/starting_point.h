#pragma once

#include "trainers/flags/train_flags.h"

#include "mantissa/core/file.h"
#include "mantissa/data/split.h"
#include "mantissa/train/checkpoint.h"

namespace mantissa::apps {

/// The setting that holds a run's data::Split. The first release has none.
inline constexpr const char* split_setting = "split";
std::string split_name(data::Split split);

/// Which samples a run holds out for testing.
enum class HeldOut : uint8_t {
  none,                 ///< The data has a test set.
  same_as_earlier_run,  ///< The same samples as the earlier run, by position or up to the cap.
  capped,               ///< By content, but the cap may keep it under the usual fraction.
  full_fraction,        ///< By content, with no cap in effect.
};

/// The earlier work that a run builds on: the checkpoint that it resumes, or else what --init names.
class StartingPoint {
 public:
  explicit StartingPoint(const TrainFlags& flags);

  bool is_resumed() const { return is_resumed_; }
  /// The weights of --init. Unset for a resumed run, whose checkpoint has its weights.
  const std::optional<std::filesystem::path>& weights() const { return weights_; }
  /// The files that came with the weights: in their checkpoint, or else in their folder.
  FileSource files() const;
  /// Whether a flag's file is given and is to be read. A resumed run does without one that has gone, and
  /// checks one that has not against its checkpoint.
  bool may_read(const std::optional<std::string>& file) const {
    return file && (!is_resumed_ || is_taken(*file));
  }
  /// The files of --init.
  std::vector<std::filesystem::path> inputs() const;

  /// The name of the model that the weights are for, if their config.json gives one of ours.
  std::optional<std::string> model() const;
  /// A setting of the earlier run, or "" if it had none of that name.
  std::string setting(const std::string& name) const;
  /// How the earlier run held out test samples, if it was one of ours.
  data::Split split() const;
  /// Records in `settings` whether the weights have never been trained on a sample that is held out by
  /// content. Gives a warning if the initial weights may have been trained on this run's test samples.
  std::optional<std::string> check_test_leakage(train::Settings& settings, HeldOut held_out,
                                                bool may_share_data) const;

 private:
  bool is_resumed_ = false;
  std::optional<std::filesystem::path> weights_;
  std::optional<std::filesystem::path> checkpoint_;
  train::CheckpointInfo earlier_;
};

}  // namespace mantissa::apps
