#pragma once

#include "trainers/starting_point.h"

#include "mantissa/data/image_data.h"
#include "mantissa/train/saved_run.h"

namespace mantissa::apps {

struct ImageSource {
  data::ImageData data;
  train::Settings settings;  ///< What a resumed run must repeat.
};

/// The images that the flags name, with the size, the classes and the split of the run that
/// this one builds on.
ImageSource load_image_source(const TrainFlags& flags, const StartingPoint& start,
                              const std::optional<train::ClassifierConfig>& earlier);

}  // namespace mantissa::apps
