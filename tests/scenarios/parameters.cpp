#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct TwoHeads : nn::Module<TwoHeads> {
  explicit TwoHeads(bool tied) {
    if (tied) second.w = first.w;
  }
  OneWeight& first = add<OneWeight>("first", 1.0F);
  OneWeight& second = add<OneWeight>("second", 1.0F);
};

}  // namespace

TEST_CASE("a head without a gradient gets no decay, momentum or step count") {
  TwoHeads net(/*tied=*/false);
  train::AdamW adamw(net.parameters(), {.weight_decay = 0.5});
  train::Trainer trainer(net, adamw, amp::Policy::bf16());
  trainer.step([&] { return net.first(1) + net.second(1); });
  const TensorMap before = snapshot(trainer.state());
  trainer.step([&] { return net.first(1); });
  const std::string changed = differing(before, trainer.state());
  CHECK(changed.find("optimizer.first.w.step") != std::string::npos);
  CHECK(changed.find("second") == std::string::npos);
}

TEST_CASE("a tied weight has one state and gets one update") {
  TwoHeads net(/*tied=*/true);
  train::Sgd sgd(std::vector{net.first.w, net.second.w}, {.lr = 0.1, .momentum = 0.9});
  train::Trainer(net, sgd, amp::Policy::bf16()).step([&] { return net.first(2) + net.second(3); });
  CHECK(net.second.w.item() == doctest::Approx(0.5));
  CHECK(net.parameters().size() == 1);
  CHECK_FALSE(sgd.state(net).contains("second.w.momentum_buffer"));
}

TEST_CASE("a tied weight loads from any one of its names, and stays tied") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model.safetensors";
  for (const char* name : {"first.w", "second.w"}) {
    nn::save_safetensors(path, {{{name, one_by_one(7)}}});
    TwoHeads net(/*tied=*/true);
    nn::load_weights(net, path);
    CHECK(net.first.w.item() == 7);
    CHECK(net.second.w.is(net.first.w));
  }
}

TEST_CASE("BART's table loads from any one of its four names, and stays tied") {
  const TemporaryFolder folder;
  const TensorMap whole = models::Bart(tiny_bart()).state_dict();
  const std::array names{"model.shared.weight", "model.encoder.embed_tokens.weight",
                         "model.decoder.embed_tokens.weight", "lm_head.weight"};
  for (const char* kept : names) {
    TensorMap saved = whole;
    for (const char* name : names) saved.erase(name);
    saved[kept] = whole.at(kept);
    nn::save_safetensors(folder.path() / "model.safetensors", {saved});
    models::Bart model(tiny_bart());
    model.load_weights(folder.path() / "model.safetensors");
    CHECK(differing(whole, model.state_dict()) == "");
    for (const char* name : names) CHECK(model.state_dict().at(name).is(model.state_dict().at(kept)));
  }
}

TEST_CASE("Adam's epsilon survives fp16") {
  for (const amp::OptLevel level : {amp::OptLevel::O2, amp::OptLevel::O3}) {
    OneWeight net(1);
    train::AdamW adamw(net.parameters(), {.weight_decay = 0});
    train::Trainer trainer(net, adamw, amp::Policy::fp16(level), {.loss_scaling = amp::LossScaling::none()});
    CHECK_FALSE(trainer.step([&] { return net(0); }).skipped());
    CHECK(net.w.item() == 1);
  }
}
