#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct Encoder : nn::Module<Encoder> {
  explicit Encoder(int64_t classes) : head(add<nn::Linear>("head", 4, classes)) {}

  nn::Embedding& tokens = add<nn::Embedding>("tokens", 5, 4, EmbeddingOptions{0});
  nn::BatchNorm& norm = add<nn::BatchNorm>("norm", 4);
  Tensor& noise = add_buffer("noise", nn::init::normal({4}, 0, 1) * 2);
  nn::Linear& head;
};

struct SavedEncoder {
  SavedEncoder() { nn::save_weights(model, path); }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.safetensors";
  Encoder model{3};
};

}  // namespace

TEST_CASE("a model that skips its initialisation loads the same, and leaves the same random numbers") {
  const SavedEncoder saved;
  manual_seed(1);
  const Encoder drawn(3);
  const Tensor next = nn::init::normal({4}, 0, 1);
  manual_seed(1);
  const auto loaded = nn::load_model<Encoder>(saved.path, 3);
  CHECK(differing(saved.model.state_dict(), loaded->state_dict()) == "");
  CHECK(identical(nn::init::normal({4}, 0, 1), next));
}

TEST_CASE("a value that was skipped and not loaded is an error") {
  const SavedEncoder saved;
  std::unique_ptr<Encoder> model;
  const auto refuses = [&](const std::string& names, int64_t classes, const std::function<void()>& load) {
    check_error<InputError>(
        [&] {
          nn::skip_init([&] {
            model = std::make_unique<Encoder>(classes);
            load();
          });
        },
        "neither initialised nor loaded: " + names);
  };
  refuses("head.bias, head.weight, noise, tokens.weight", 3, [] {});
  refuses("head.bias, head.weight", 7, [&] { nn::load_weights(*model, saved.path, {.strict = false}); });
  refuses("head.bias", 3, [&] {
    nn::load_weights(*model, saved.path);
    model->head.bias.assign(nn::init::uniform({3}, 0, 1));
  });
  check_error<InputError>([&] { nn::load_model<Encoder>(saved.path, 7); }, "do not fit");
  CHECK(std::isfinite(nn::init::uniform({}, 0, 1).item()));

  nn::skip_init([&] {
    model = std::make_unique<Encoder>(7);
    nn::load_weights(*model, saved.path, {.strict = false});
    for (Parameter& parameter : model->head.parameters()) parameter.assign(zeros_like(parameter));
  });
  CHECK(identical(model->noise, saved.model.noise));
}

TEST_CASE("so is one that no file can hold") {
  struct WithFeatures : Encoder {
    using Encoder::Encoder;
    Tensor features = nn::init::normal({4}, 0, 1);
  };
  struct WithFixedLayer : Encoder {
    using Encoder::Encoder;
    nn::Linear fixed{4, 4};
  };
  const SavedEncoder saved;
  check_error<InputError>([&] { nn::load_model<WithFeatures>(saved.path, 3); }, "kept outside");
  check_error<InputError>([&] { nn::load_model<WithFixedLayer>(saved.path, 3); }, "nor loaded: bias, weight");
}
