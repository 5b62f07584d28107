#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct TinyBart {
  static models::BartConfig config() {
    manual_seed(3);
    models::BartConfig lively = tiny_bart();
    lively.init_std = 0.7;
    return lively;
  }
  TinyBart() {
    model.set_device(device());
    model.eval();
  }

  models::Bart model{config()};
  Tensor source = random_tokens({3, 7});
  Tensor mask = here(arange(7) < Tensor::from<int64_t>({7, 4, 1}, {3, 1}));
};

}  // namespace

TEST_CASE_FIXTURE(TinyBart, "BART sees neither padding nor later targets") {
  const Tensor targets = random_tokens({3, 5});
  const Tensor whole = select(model(source, mask, targets), 0, 1);
  const Tensor part =
      model(slice(slice(source, 0, 1, 2), 1, 0, 4), Tensor(), slice(slice(targets, 0, 1, 2), 1, 0, 2));
  CHECK(largest_difference(slice(whole, 0, 0, 2), squeeze(part, 0)) < 1e-4);
}

TEST_CASE_FIXTURE(TinyBart, "beam search with the cache picks what it picks without") {
  models::BartConfig with_beams = config();
  with_beams.generation.num_beams = 3;
  models::Bart searcher(with_beams);
  searcher.set_device(device());
  const std::vector<models::Generated> cached = searcher.decode(source, mask, {6, 6, 6});
  for (int64_t row = 0; row < 3; ++row) {
    const auto next_logits = [&](const models::Sequences& beams, const std::vector<int64_t>& /*parents*/) {
      std::vector<Tensor> logits;
      for (const std::span<const int64_t> beam : beams) {
        const Tensor inputs = here(models::last_tokens({beam}, std::ssize(beam)));
        logits.push_back(
            select(model(slice(source, 0, row, row + 1), slice(mask, 0, row, row + 1), inputs), 1, -1));
      }
      return cat(logits, 0);
    };
    CHECK(models::search(searcher.config().generation, {{{with_beams.decoder_start_token_id}, 6}},
                         next_logits)[0]
              .tokens == cached[row].tokens);
  }
}

TEST_CASE_FIXTURE(TinyBart, "decoding with the cache picks what a whole forward pass picks") {
  model.train();
  const std::vector<std::vector<int64_t>> rows = model.generate(source, mask, 9);
  CHECK(model.is_training());
  model.eval();
  size_t longest = 0;
  for (int64_t row = 0; row < 3; ++row) {
    std::vector<int64_t> inputs = rows[row];
    inputs.insert(inputs.begin(), 2);
    std::vector<int64_t> picked = argmax(model(slice(source, 0, row, row + 1), slice(mask, 0, row, row + 1),
                                               unsqueeze(labels(inputs), 0)),
                                         2)
                                      .to_vector<int64_t>();
    CHECK((picked.back() == 2 || rows[row].size() == 9));
    picked.pop_back();
    CHECK(picked == rows[row]);
    longest = std::max(longest, picked.size());
  }
  CHECK(longest > 3);
}

TEST_CASE_FIXTURE(TinyBart, "BART refuses more tokens than it has positions") {
  check_error<InputError>(
      [&] {
        model(random_tokens({1, 33}), Tensor(), random_tokens({1, 1}));
      },
      "a sequence of 33 tokens is longer than the model's 32 positions");
}

TEST_CASE_FIXTURE(TinyBart, "a folder with BART's configuration and weights gives the same model") {
  const TemporaryFolder folder;
  folder.write("config.json", to_json(model.config()));
  nn::save_weights(model, folder.path() / "model.safetensors");
  const auto loaded = models::load_bart(folder.path());
  loaded->set_device(device());
  loaded->eval();
  CHECK(identical((*loaded)(source, mask, source), model(source, mask, source)));
}

TEST_CASE("a configuration that this BART cannot follow is refused by its key") {
  const TemporaryFolder folder;
  for (const auto& [json, message] : std::map<std::string, std::string>{
           {R"({"model_type": "t5"})", R"(model_type must be "bart", but is "t5")"},
           {R"({"d_model": "wide"})", "d_model needs a value such as 1024"},
           {R"({"encoder_layers": 1e9})", "encoder_layers needs a value such as 12"},
           {R"({"vocab_size": 99999999999})", "vocab_size must be from 1 to"},
           {R"({"activation_function": "silu"})", "must be gelu or relu"},
           {R"({"tie_word_embeddings": false})", "tie_word_embeddings must be true"},
           {"[", "cannot read"}}) {
    const auto path = folder.write("config.json", json);
    check_error<InputError>([&] { models::load_bart_config(path); }, message);
  }
}

TEST_CASE("BART learns to copy in every kind of precision") {
  for (const amp::Policy& policy :
       {amp::Policy::fp32(), amp::Policy::bf16(), amp::Policy::fp16(amp::OptLevel::O2),
        amp::Policy::bf16(amp::OptLevel::O3), amp::Policy::named("fp8-delayed"),
        amp::Policy::named("fp8-hybrid"), amp::Policy::named("mxfp8")}) {
    manual_seed(0);
    models::Bart model(tiny_bart());
    model.set_device(device());
    const Tensor source = random_tokens({4, 3});
    const Tensor inputs = full({4, 3}, 2, {DType::i64, device()});
    train::AdamW adamw(model.parameters(), {.lr = 0.02});
    train::Trainer trainer(model, adamw, policy, {.loss_scaling = {{.initial_scale = 256}}});
    const auto loss = [&] {
      return cross_entropy(flatten(model(source, Tensor(), inputs), 0, 1), flatten(source));
    };
    const float start = loss().item();
    for (int step = 0; step < 40; ++step) trainer.step(loss);
    CHECK_MESSAGE(loss().item() < 0.5 * start, to_json(policy));
  }
}
