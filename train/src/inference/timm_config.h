#pragma once

#include "run/run_files.h"

#include "mantissa/train/saved_run.h"

namespace mantissa::train {

inline bool is_timm_config(const Json& json) { return json.contains("architecture"); }

/// Throws, naming the key, for anything that would make timm's result differ from ours.
ClassifierConfig timm_config(const Json& json);

/// Reads crop_pct, crop_mode and interpolation, which a run's config.json names as timm's does, and takes the
/// fill from the config's mean.
data::CenterCrop read_center_crop(const Json& json, const ClassifierConfig& config);

}  // namespace mantissa::train
