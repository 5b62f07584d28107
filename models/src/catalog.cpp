#include "mantissa/models/catalog.h"

#include "mantissa/core/error.h"
#include "mantissa/models/airbench.h"
#include "mantissa/models/lenet.h"
#include "mantissa/models/mnist_cnn.h"
#include "mantissa/models/resnet.h"
#include "mantissa/models/resnet9.h"

namespace mantissa::models {
namespace {

template <class Model>
std::unique_ptr<Classifier> make(const ImageProblem& problem) {
  return std::make_unique<Model>(problem);
}

/// With AdamW, one recipe serves both to train from scratch and to fine-tune published weights.
template <int64_t Depth>
CatalogEntry resnet(std::string_view name) {
  return {.name = name,
          .hyperparameters = {.epochs = 10,
                              .batch_size = 64,
                              .optimizer = "adamw",
                              .lr = 0.001,
                              .momentum = 0.9,
                              .weight_decay = 0.05,
                              .schedule = "cosine",
                              .warmup = 200,
                              .pixel_mean = {0.485F, 0.456F, 0.406F},
                              .pixel_deviation = {0.229F, 0.224F, 0.225F},
                              .flip = true,
                              .crop_padding = 4},
          .default_problem = ResNet::imagenet,
          .gains_from_cpu_bf16 = true,
          .make = [](const ImageProblem& problem) -> std::unique_ptr<Classifier> {
            return std::make_unique<ResNet>(Depth, problem);
          }};
}

}  // namespace

std::span<const CatalogEntry> catalog() {
  static const std::array entries{
      CatalogEntry{.name = "lenet",
                   .hyperparameters = {.epochs = 2,
                                       .batch_size = 4,
                                       .lr = 0.001,
                                       .momentum = 0.9,
                                       .pixel_mean = {0.5},
                                       .pixel_deviation = {0.5}},
                   .gains_from_cpu_bf16 = false,
                   .make = make<LeNet>},
      CatalogEntry{.name = "mnist-cnn",
                   .hyperparameters = {.epochs = 3, .batch_size = 100, .lr = 0.01},
                   .default_problem = MnistCnn::mnist,
                   .gains_from_cpu_bf16 = true,
                   .make = make<MnistCnn>},
      CatalogEntry{.name = "resnet9",
                   .hyperparameters = {.epochs = 12,
                                       .batch_size = 128,
                                       .lr = 0.1,
                                       .momentum = 0.9,
                                       .weight_decay = 5e-4,
                                       .schedule = "linear",
                                       .warmup = 800,
                                       .pixel_mean = {0.47F},
                                       .pixel_deviation = {0.25},
                                       .flip = true,
                                       .crop_padding = 4},
                   .gains_from_cpu_bf16 = true,
                   .make = make<ResNet9>},
      CatalogEntry{.name = "airbench",
                   .hyperparameters = {.epochs = 8,
                                       .batch_size = 2000,
                                       .optimizer = "muon",
                                       .lr = 0.24,
                                       .momentum = 0.6,
                                       .weight_decay = 0.004,
                                       .sgd_groups = {{"whiten.bias", 0.053, 0.85, 3},
                                                      {".bias", 0.053, 0.85},
                                                      {"head.weight", 0.67, 0.85}},
                                       .schedule = "linear",
                                       .label_smoothing = 0.2,
                                       .pixel_mean = {0.4914F, 0.4822F, 0.4465F},
                                       .pixel_deviation = {0.2470F, 0.2435F, 0.2616F},
                                       .flip = true,
                                       .alternate_flips = true,
                                       .crop_padding = 2,
                                       .reflect_edges = true,
                                       .test_time_augmentation = true,
                                       .init_images = 5000},
                   .gains_from_cpu_bf16 = true,
                   .make = make<Airbench>},
      resnet<18>("resnet18"),
      resnet<34>("resnet34"),
      resnet<50>("resnet50"),
  };
  return entries;
}

const CatalogEntry& find_model(std::string_view name) {
  std::vector<std::string> names;
  for (const CatalogEntry& entry : catalog()) {
    if (entry.name == name) return entry;
    names.emplace_back(entry.name);
  }
  throw InputError("there is no image model named ", in_quotes(name), "; this version has: ", join(names));
}

}  // namespace mantissa::models
