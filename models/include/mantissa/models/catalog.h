#pragma once

#include <span>

#include "mantissa/models/classifier.h"
#include "mantissa/models/hyperparameters.h"

namespace mantissa::models {

struct CatalogEntry {
  std::string_view name;
  Hyperparameters hyperparameters;
  ImageProblem default_problem;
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
