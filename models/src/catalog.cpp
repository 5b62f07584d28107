#include "mantissa/models/catalog.h"

#include "mantissa/core/error.h"
#include "mantissa/models/lenet.h"

namespace mantissa::models {
namespace {

template <class Model>
std::unique_ptr<Classifier> make(const ImageProblem& problem) {
  return std::make_unique<Model>(problem);
}

constexpr std::array entries{
    CatalogEntry{.name = "lenet",
                 .recipe = {.epochs = 2,
                            .batch_size = 4,
                            .lr = 0.001,
                            .momentum = 0.9,
                            .pixel_mean = 0.5,
                            .pixel_deviation = 0.5},
                 .gains_from_cpu_bf16 = false,
                 .make = make<LeNet>},
};

}  // namespace

std::span<const CatalogEntry> catalog() { return entries; }

const CatalogEntry& find_model(std::string_view name) {
  std::vector<std::string> names;
  for (const CatalogEntry& entry : entries) {
    if (entry.name == name) return entry;
    names.emplace_back(entry.name);
  }
  throw InputError("there is no model named ", in_quotes(name), "; this version has: ", join(names));
}

}  // namespace mantissa::models
