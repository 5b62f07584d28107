#pragma once

#include "trainers/starting_point.h"

#include "mantissa/data/text_data.h"

namespace mantissa::apps {

struct TextSource {
  data::ParallelText train, test;
  std::optional<data::ParallelText> validation;
  std::string description;
  std::vector<std::string> notes;
  std::vector<std::filesystem::path> files;
  train::Settings settings;  ///< What a resumed run must repeat.
};

/// The pairs that the flags name, with the split of the run that this one builds on.
TextSource load_text_source(const TrainFlags& flags, const StartingPoint& start);
std::string checksum(const std::vector<std::string>& lines);

}  // namespace mantissa::apps
