#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// A token for each of the letters from a on. It decodes to the tokens' numbers.
struct LetterTokenizer final : data::Tokenizer {
  int64_t size() const override { return tokens; }
  data::SpecialTokens special_tokens() const override { return {.end = 2, .padding = 1}; }
  data::Tokens encode(std::string_view text) const override {
    data::Tokens ids = encode_plain(text);
    ids.push_back(2);
    return ids;
  }
  data::Tokens encode_plain(std::string_view text) const override {
    data::Tokens ids;
    for (const char letter : text) ids.push_back(4 + letter - 'a');
    return ids;
  }
  data::TokenSpelling spelling(int64_t id) const override { return {concat(id, " ")}; }
  std::map<std::string, std::string> files() const override { return {}; }

  int64_t tokens = 30;
};

}  // namespace

TEST_CASE("a batch of translations keeps its order, and matches each sentence decoded alone") {
  manual_seed(1);
  models::BartConfig config = tiny_bart();
  config.init_std = 1;
  config.generation.min_new_tokens = 5;
  config.generation.max_new_tokens = 5;
  models::Bart bart(config);
  bart.set_device(device());
  const LetterTokenizer tokenizer;
  const std::vector<std::string> sources{"ab", " ", "zyxwvu", "hello", std::string(40, 'q')};

  const train::Translations translations = train::translate(bart, tokenizer, sources);
  for (const size_t i : {0, 2, 3}) {
    const Tensor ids = unsqueeze(labels(tokenizer.encode(sources[i])), 0);
    CHECK(translations.sentences[i] == tokenizer.decode(bart.generate(ids, Tensor(), 5)[0]));
  }
  CHECK(translations.sentences[0] != translations.sentences[2]);
  CHECK(translations.sentences[1] == "");
  CHECK(translations.truncated_sources == 1);
  CHECK(translations.is_unfinished == std::vector{true, false, true, true, true});
  CHECK(translations.describe_unfinished().value_or("").starts_with("4 of the translations"));
}

TEST_CASE("translation refuses text that is not UTF-8, and a tokeniser that does not fit") {
  models::Bart bart(tiny_bart());
  LetterTokenizer tokenizer;
  check_error<InputError>(
      [&] {
        train::translate(bart, tokenizer, {"a", "\xFF"});
      },
      "sentence 2 is not UTF-8");
  tokenizer.tokens = 33;
  check_error<InputError>([&] { train::translate(bart, tokenizer, {"a"}); },
                          "has 33 tokens, but the model only 32");
}
