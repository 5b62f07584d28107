#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a run of a catalogue model opens again with its weights, classes, policy and settings") {
  const train::ClassifierConfig config{"mnist-cnn", 1, {4, 4}, {"cat", "dog"}, {0.5}, {0.25}};
  const auto model = config.make_model();
  model->set_device(device());
  const data::ImageSet set{cast(randint(0, 256, {4, 1, 4, 4}), DType::u8),
                           Tensor::from<int64_t>({0, 1, 0, 1})};
  train::ClassificationTask task([&](const Tensor& images) { return (*model)(images); },
                                 {.train = set, .test = set}, {.batch_size = 4, .device = device()});
  const auto optimizer = train::make_optimizer(models::find_model(config.model).hyperparameters, *model,
                                               {task.batches_per_epoch()});
  train::Trainer trainer(*model, *optimizer, amp::Policy::bf16());
  const TemporaryFolder folder;
  train::run(trainer, task,
             {.folder = folder.path(),
              .settings = {{"pets", "two"}},
              .files = {{train::config_file, to_json(config)}}});

  const train::SavedRun saved(folder.path());
  REQUIRE(saved.classifier != nullptr);
  CHECK(saved.bart == nullptr);
  CHECK(saved.config.classes == config.classes);
  CHECK(saved.config.pixel_deviation == config.pixel_deviation);
  CHECK(saved.policy().precision() == "bf16");
  CHECK(train::saved_settings(folder.path()) == train::Settings{{"pets", "two"}});
  saved.model().set_device(device());
  model->eval();
  const Tensor images = here(randn({3, 1, 4, 4}));
  CHECK(identical((*saved.classifier)(images), (*model)(images)));
}

TEST_CASE("a folder with a BART opens unless a file is missing or a weight is not finite") {
  const TemporaryFolder folder;
  const auto open = [&] { return train::SavedRun(folder.path()); };
  check_error<InputError>(open, "it has no config.json");

  models::Bart bart(tiny_bart());
  folder.write(train::config_file, to_json(bart.config()));
  nn::save_weights(bart, folder.path() / train::model_file);
  CHECK(differing(bart.state_dict(), open().model().state_dict()) == "");
  CHECK(open().policy().precision() == "fp32");
  CHECK(train::saved_settings(folder.path()).empty());

  Parameter last = bart.parameters().back();
  last.assign(full(last.shape(), NAN));
  nn::save_weights(bart, folder.path() / train::model_file);
  check_error<InputError>(open, "is not finite");
}
