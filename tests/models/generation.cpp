#include "mantissa/models/generation.h"

#include <algorithm>
#include <cmath>

#include "support/checks.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

using Ids = std::vector<int64_t>;

/// The next token depends only on the last. Token 0 starts, and 3 ends. Greedy decoding takes 1 and circles
/// there, while 2 and then the end is the likeliest whole text.
models::Generated generated(models::GenerationConfig config, float scale = 1) {
  const Floats chances{0.01F, 0.55F, 0.43F, 0.01F, 0.01F, 0.4F,  0.3F,  0.29F,
                       0.01F, 0.06F, 0.03F, 0.9F,  0.25F, 0.25F, 0.25F, 0.25F};
  config.eos_token_ids.push_back(3);
  return models::search(config, {{{0}, 4}}, [&](const models::Sequences& sequences, const Ids& /*parents*/) {
    return embedding(here(flatten(models::last_tokens(sequences, 1))), log(tensor(chances, {4, 4})) * scale);
  })[0];
}

}  // namespace

TEST_CASE("greedy decoding follows each rule, and says when it is cut") {
  CHECK(generated({}).tokens == Ids{1, 1, 1, 1});
  CHECK(generated({}).is_truncated);
  CHECK(generated({.forced_bos_token_id = 2}).tokens == Ids{2});
  CHECK_FALSE(generated({.forced_bos_token_id = 2}).is_truncated);
  CHECK(generated({.forced_bos_token_id = 2, .min_new_tokens = 2}).tokens == Ids{2, 1, 1, 1});
  CHECK(generated({.forced_eos_token_id = 3, .max_new_tokens = 3}).tokens == Ids{1, 1});
  CHECK(generated({.no_repeat_ngram_size = 2}).tokens == Ids{1, 1, 2});
  CHECK(generated({.repetition_penalty = 2}).tokens == Ids{1, 2});
}

TEST_CASE("beam search finds the likelier text, and a length penalty a longer one") {
  CHECK(generated({.num_beams = 2}).tokens == Ids{2});
  CHECK(generated({.num_beams = 2,
                   .length_penalty = 4,
                   .early_stopping = models::EarlyStopping::when_unable_to_improve})
            .tokens == Ids{1, 1, 2});
}

TEST_CASE("any of several end tokens ends a text") {
  CHECK(generated({.eos_token_ids = {1}}).tokens.empty());
  CHECK(generated({.eos_token_ids = {1}, .min_length = 2}).tokens == Ids{2});
}

TEST_CASE("sampling draws with the chances that the temperature and each cut-off leave") {
  const auto check_shares = [](models::GenerationConfig config, const Floats& odds) {
    constexpr int draws = 3000;
    config.do_sample = true;
    const Tensor logits = log(Tensor::from<float>({0.1F, 0.5F, 0.15F, 0.25F}, {1, 4}));
    manual_seed(0);
    const Ids tokens =
        models::search(config, {{{0}, draws}}, [&](const auto&, const auto&) { return clone(logits); })[0]
            .tokens;
    for (int64_t token = 0; token < 4; ++token) {
      const double chance = odds[token] / (odds[0] + odds[1] + odds[2] + odds[3]);
      const double share = static_cast<double>(std::ranges::count(tokens, token)) / draws;
      CHECK(std::abs(share - chance) <= 4 * std::sqrt(chance * (1 - chance) / draws));
    }
  };
  check_shares({}, {0.1F, 0.5F, 0.15F, 0.25F});
  check_shares({.temperature = 0.5}, {0.01F, 0.25F, 0.0225F, 0.0625F});
  check_shares({.top_k = 2}, {0, 0.5F, 0, 0.25F});
  check_shares({.top_p = 0.8}, {0, 0.5F, 0.15F, 0.25F});
  check_shares({.top_k = 3, .top_p = 0.8}, {0, 0.5F, 0, 0.25F});
  check_shares({.min_p = 0.4}, {0, 0.5F, 0, 0.25F});
}

TEST_CASE("logits that are NaN give no text") {
  check_error<InputError>([] { generated({}, NAN); }, "not finite");
}
