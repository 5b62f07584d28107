#pragma once

#include <filesystem>
#include <optional>

#include "mantissa/models/classifier.h"

namespace mantissa::apps {

/// If the weights are for other classes, the last layer keeps its fresh initialisation, and its name is
/// returned. For grey images, a first layer that was trained on colour has its three channels summed.
std::optional<std::string> load_pretrained(models::Classifier& model, const std::filesystem::path& weights,
                                           bool has_other_classes);

}  // namespace mantissa::apps
