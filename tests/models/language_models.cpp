#include <numbers>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace language_models {
namespace {

using Ids = std::vector<int64_t>;
using Model = std::unique_ptr<models::LanguageModel>;

constexpr const char* tiny_gpt2 = R"("model_type": "gpt2", "vocab_size": 32, "n_positions": 12, "n_embd": 16,
  "n_layer": 2, "n_head": 2, "initializer_range": 0.4)";
constexpr const char* tiny_llama = R"("model_type": "llama", "vocab_size": 32, "max_position_embeddings": 12,
  "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4,
  "num_key_value_heads": 2, "initializer_range": 0.4)";

/// `more` are further keys, each with a comma before it.
Model made(const std::string& fields, const std::string& more = "") {
  manual_seed(0);
  Model model = models::make_language_model([&](const std::string& name) {
    return name == "config.json" ? std::optional(NamedFile{name, concat("{", fields, more, "}")})
                                 : std::nullopt;
  });
  model->set_device(device());
  model->eval();
  return model;
}

Model loaded(const TemporaryFolder& folder) {
  Model model = models::load_language_model(folder.path());
  model->set_device(device());
  model->eval();
  return model;
}

/// Without a cache: each token is chosen from the whole of what the model may read.
Ids searched_slowly(models::LanguageModel& model, const Ids& prompt) {
  const auto next_logits = [&](const models::Sequences& sequences, const Ids& /*parents*/) {
    int64_t seen = std::ssize(sequences[0]);
    while (seen > model.max_positions()) seen -= model.max_positions() / 2 + 1;
    return select(model(here(models::last_tokens(sequences, seen))), 1, -1);
  };
  return models::search(model.generation, {{prompt, 100}}, next_logits)[0].tokens;
}

}  // namespace

TEST_CASE("a decoder's logits are the same through a cache, and its loss is theirs") {
  for (const char* fields : {tiny_gpt2, tiny_llama}) {
    const Model model = made(fields);
    const Tensor ids = random_tokens({2, 9}), targets = random_tokens({2, 9}), logits = (*model)(ids);
    models::DecoderCache cache;
    std::vector<Tensor> parts;
    for (const Tensor& part : split(ids, {4, 1, 3, 1}, 1)) parts.push_back((*model)(part, &cache));
    CHECK(largest_difference(cat(parts, 1), logits) < 2e-5);
    CHECK(largest_difference(model->loss(ids, targets),
                             cross_entropy(flatten(logits, 0, 1), flatten(targets))) < 1e-5);
    check_error<InputError>([&] { (*model)(ids, &cache); },
                            "18 tokens is longer than the model's 12 positions");
  }
}

TEST_CASE("a cache seldom moves as it grows, and under a tape passes gradients on") {
  nn::KeyValueCache cache;
  const Tensor token = here(ones({1, 2, 1, 4}));
  int moves = 0;
  for (Tensor keys = token; cache.length() < 500;) {
    const Tensor later = cache.append({token, token}).keys;
    moves += std::exchange(keys, later).shares_storage_with(later) ? 0 : 1;
  }
  CHECK(moves < 10);
  const Parameter learnt(token);
  Tape tape;
  cache.append({learnt, token});
  tape.backward(sum(cache.append({token, token}).keys));
  CHECK(identical(learnt.grad(), token));
}

TEST_CASE("generating streams what a search without a cache finds, past the model's positions too") {
  for (const char* fields : {tiny_gpt2, tiny_llama}) {
    for (const int64_t beams : {1, 3}) {
      const Model model = made(fields);
      model->generation = {.max_length = 23, .num_beams = beams};
      Ids streamed;
      const Ids tokens = model->generate({5, 6, 7}, [&](int64_t token) { streamed.push_back(token); }).tokens;
      CHECK(tokens.size() == 20);
      CHECK(tokens == streamed);
      CHECK(tokens == searched_slowly(*model, {5, 6, 7}));
    }
  }
}

TEST_CASE("a prompt is refused if any token is unknown, or it leaves no room") {
  const Model model = made(tiny_gpt2);
  model->generation = {.max_length = 30, .repetition_penalty = 1.2};
  Ids prompt(20, 1);
  prompt[0] = 32;
  check_error<InputError>([&] { model->generate(prompt); }, "the token 32, but the model has only 32");
  check_error<InputError>([&] { model->generate(Ids(30, 1)); }, "no room under the max_length of 30");
}

TEST_CASE("a decoder learns a sequence by heart in every precision") {
  const Tensor ids = reshape(labels({1, 9, 4, 20, 7, 30, 2, 11}), {1, 8}), targets = roll(ids, -1, 1);
  for (const char* fields : {tiny_gpt2, tiny_llama}) {
    for (const amp::Policy& policy :
         {amp::Policy::fp16(), amp::Policy::bf16(amp::OptLevel::O2), amp::Policy::named("mxfp8")}) {
      const Model model = made(fields);
      train::AdamW adamw(model->parameters(), {.lr = 0.02});
      train::Trainer trainer(*model, adamw, policy);
      for (int step = 0; step < 25; ++step) trainer.step([&] { return model->loss(ids, targets); });
      const amp::Autocast autocast = trainer.autocast();
      model->generation.max_new_tokens = 6;
      CHECK(model->generate({1, 9}).tokens == Ids{4, 20, 7, 30, 2, 11});
    }
  }
}

TEST_CASE("weights load without the head or the body's name, and with the buffers of older releases") {
  for (const char* fields : {tiny_gpt2, tiny_llama}) {
    const Model model = made(fields, R"(, "tie_word_embeddings": true)");
    TensorMap bare{{"h.0.attn.bias", ones({1, 1, 12, 12})},
                   {"layers.0.self_attn.rotary_emb.inv_freq", ones({2})}};
    for (const auto& [name, tensor] : model->published_weights())
      bare[name.substr(name.find('.') + 1)] = tensor;
    const TemporaryFolder folder;
    folder.write("config.json", model->config_json());
    nn::save_safetensors(folder.path() / "model.safetensors", {bare});
    CHECK(differing(model->state_dict(), loaded(folder)->state_dict()).empty());
    bare.erase(std::prev(bare.end()));
    nn::save_safetensors(folder.path() / "model.safetensors", {bare});
    check_error<InputError>([&] { loaded(folder); }, "weight is missing");
  }
}

TEST_CASE("LoRA starts as the model, trains only its adapters, and loads the same merged or apart") {
  for (const char* fields : {tiny_gpt2, tiny_llama}) {
    const Model model = made(fields);
    const Tensor ids = random_tokens({2, 9}), before = (*model)(ids);
    const TensorMap base = snapshot(model->state_dict());
    check_error<InputError>([&] { nn::add_lora(*model, {.layers = {"k"}}); }, "no linear layer matches 'k'");
    const std::string config = nn::add_lora(*model, {.rank = 2, .alpha = 3});
    CHECK(identical((*model)(ids), before));
    train::Sgd sgd(model->parameters(), {.lr = 0.1});
    train::Trainer trainer(*model, sgd, amp::Policy::fp32());
    for (int step = 0; step < 3; ++step) trainer.step([&] { return model->loss(ids, ids); });
    CHECK(differing(base, model->state_dict()).empty());
    const Tensor after = (*model)(ids);
    CHECK(largest_difference(after, before) > 0.1);

    const TemporaryFolder folder;
    folder.write("config.json", model->config_json());
    TensorMap weights = model->published_weights();
    nn::save_weights(*model, nn::merge_lora(*model, weights), folder.path() / "model.safetensors");
    CHECK(largest_difference((*loaded(folder))(ids), after) < 1e-4);
    nn::save_weights(*model, nn::extract_adapters(weights), folder.path() / nn::adapter_weights_file);
    nn::save_weights(*model, weights, folder.path() / "model.safetensors");
    folder.write(nn::adapter_config_file, config);
    CHECK(largest_difference((*loaded(folder))(ids), after) < 1e-4);
    folder.write(nn::adapter_config_file,
                 R"({"peft_type": "LORA", "r": 2, "lora_alpha": 3, "use_dora": true})");
    check_error<InputError>([&] { loaded(folder); }, "sets use_dora");
  }
}

TEST_CASE("a configuration's key is followed, or refused by name") {
  for (const std::string more : {R"("rope_interleaved": true)", R"("partial_rotary_factor": 0.5)",
                                 R"("sliding_window": 4)", R"("quantization_config": {"bits": 4})",
                                 R"("hidden_sizes": 8)", R"("head_dim": 3)", R"("num_key_value_heads": 3)",
                                 R"("rms_norm_eps": "small")", R"("rope_scaling": {"rope_type": "linear"})"})
    check_error<InputError>([&] { made(tiny_llama, ", " + more); }, more.substr(1, more.find('"', 1) - 1));
  check_error<InputError>([] { made(tiny_llama, R"(, "rope_scaling": {"type": "longrope"})"); },
                          "'longrope' is none of");
  check_error<InputError>(
      [] { made(tiny_llama, R"(, "rope_scaling": {"type": "yarn", "factor": 2, "mscale": 1})"); }, "mscale");
  check_error<InputError>([] { made(tiny_gpt2, R"(, "add_cross_attention": true)"); }, "add_cross_attention");
  check_error<InputError>([] { made(tiny_gpt2, R"(, "activation_function": "mish")"); }, "'mish' is none of");
  CHECK(made(tiny_llama, R"(, "transformers_version": "4.42", "trained_by": "us")")->max_positions() == 12);
  CHECK(made(tiny_gpt2, R"(, "eos_token_id": [3, 4])")->generation.eos_token_ids == Ids{3, 4});

  const std::string both_forms[]{
      R"(, "rope_theta": 50, "rope_scaling": {"type": "linear", "factor": 2})",
      R"(, "rope_parameters": {"rope_theta": 50, "rope_type": "linear", "factor": 2})"};
  const std::string written = made(tiny_llama, both_forms[0])->config_json();
  CHECK(written == made(tiny_llama, both_forms[1])->config_json());
  CHECK(written == made(written.substr(1, written.rfind('}') - 1))->config_json());
  CHECK(made(tiny_llama, both_forms[0])->max_positions() == 24);
}

TEST_CASE("Llama 3's scaling keeps the fast pairs, slows the slow ones, and blends between") {
  const models::LlamaConfig config{
      .head_dim = 6,
      .rope_theta = 1000,
      .rope_scaling = {.rope_type = "llama3", .factor = 8, .original_max_position_embeddings = 128}};
  // The three pairs make 20, 2.04 and 0.2 turns in the original context, where 4 and 1 are the bounds.
  const double kept = (12.8 / (2 * std::numbers::pi) - 1) / 3;
  const Floats expected{1, static_cast<float>(0.1 * (kept + (1 - kept) / 8)), 0.01F / 8};
  const amp::Autocast autocast(amp::Policy::bf16().allow("mul").allow("sin"));
  const Floats sines = config.rotary_positions()(labels({301})).sin.to_vector();
  for (size_t pair = 0; pair < 3; ++pair)
    CHECK(sines[pair] == doctest::Approx(std::sin(301 * expected[pair])).epsilon(1e-4));
}

}  // namespace language_models
