#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

std::string timm_json(const std::string& settings, const std::string& top = R"("num_classes": 2)") {
  return concat(R"({"architecture": "resnet18", )", top, R"(, "pretrained_cfg": {)", settings, "}}");
}

train::ClassifierConfig parse_timm(const std::string& text) {
  return train::parse_classifier_config("config.json", text).value();
}

}  // namespace

TEST_CASE("timm's config.json gives the size, classes and preprocessing, which a run's then keeps") {
  const std::string text = timm_json(
      R"("input_size": [3, 20, 16], "test_input_size": [3, 99, 99], "crop_pct": 1, "crop_mode": "border",
         "interpolation": "bilinear", "mean": [0.3, 0.5, 1], "std": [0.25], "num_classes": 1000)",
      R"("num_classes": 3, "label_names": {"2": "owl"}, "global_pool": "avg", "model_args": {"drop_rate": 0.1, "in_chans": 3})");
  CHECK(train::known_model_type(text) == "resnet18");
  for (const train::ClassifierConfig& config : {parse_timm(text), parse_timm(to_json(parse_timm(text)))}) {
    CHECK(config.size == Size2d(20, 16));
    CHECK(join(config.classes) == "0, 1, owl");
    CHECK(config.pixel_mean == Floats{0.3, 0.5, 1});
    CHECK(config.pixel_deviation == Floats{0.25});
    CHECK(config.crop ==
          data::CenterCrop{1, data::CropMode::border, data::Resampling::bilinear, {76, 128, 255}});
  }

  const train::ClassifierConfig early =
      parse_timm(R"({"architecture": "resnet34", "num_classes": 2, "labels": ["a", "b"]})");
  CHECK(concat(early.model, " ", early.size, " ", join(early.classes)) == "resnet34 224x224 a, b");
  CHECK(early.crop == data::CenterCrop{0.875, data::CropMode::center, data::Resampling::bicubic});
  CHECK(parse_timm(timm_json(R"("input_size": [3, 20, 16])")).crop->interpolation ==
        data::Resampling::bilinear);
}

TEST_CASE("a key of timm's that cannot be followed is refused by name") {
  for (const std::string setting :
       {R"("interpolation": "lanczos")", R"("crop_mode": "rrc")", R"("crop_pct": 0)", R"("crop_pct": "all")",
        R"("input_size": [224, 224])", R"("mean": [0, 1])", R"("std": [1, 0, 1])", R"("label_offset": 1)"})
    check_error<InputError>([&] { parse_timm(timm_json(setting)); },
                            setting.substr(1, setting.find('"', 1) - 1));
  for (const auto& refused : std::map<std::string, std::string>{
           {R"("num_classes": 0)", "num_classes must be from 1"},
           {R"("global_pool": "max")", "global_pool must be"},
           {R"("label_names": ["one"])", "label_names must be a list of 1000 names"},
           {R"("label_names": {"1000": "past"})", "label_names"},
           {R"("model_args": {"act_layer": "silu"})", "model_args sets 'act_layer'"},
           {R"("model_args": {"output_stride": 8})", "model_args.output_stride must be 32"}})
    check_error<InputError>([&] { parse_timm(timm_json("", refused.first)); }, refused.second);
  check_error<InputError>([] { parse_timm(R"({"architecture": "resnet50d"})"); }, "but is 'resnet50d'");
}
