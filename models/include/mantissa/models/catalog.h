#pragma once

#include <span>

#include "mantissa/models/classifier.h"

namespace mantissa::models {

/// How a model is trained unless the user says otherwise: with SGD at a constant rate.
struct Recipe {
  int64_t epochs;
  int64_t batch_size;
  double lr;
  double momentum;
  /// Pixels are brought to [0, 1], less this mean, over this deviation.
  float pixel_mean;
  float pixel_deviation;
};

struct CatalogEntry {
  std::string_view name;
  Recipe recipe;
  /// False if its layers are too narrow to keep a CPU's bf16 units busy, so that the casts would only cost
  /// time.
  bool gains_from_cpu_bf16;
  std::unique_ptr<Classifier> (*make)(const ImageProblem& problem);
};

/// The image models that the programs offer.
std::span<const CatalogEntry> catalog();
/// Throws an InputError that lists the models if none has this name.
const CatalogEntry& find_model(std::string_view name);

}  // namespace mantissa::models
