#include <random>

#include "support/tokenizer_files.h"

using namespace mantissa;
using namespace mantissa::test;
using data::Tokens;

namespace {

constexpr const char* generic_class = R"({"tokenizer_class": "PreTrainedTokenizerFast"})";
constexpr const char* llama3_steps = R"json({"model": {"ignore_merges": true},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
        {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
         "(?i:'s|'ll)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+\\d?|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
        {"type": "ByteLevel", "use_regex": false}]}})json";

/// Fragments that a cut in the wrong place would tokenise differently.
std::vector<std::string> random_fragments(std::mt19937& generator) {
  const std::vector<std::string> fragments{"a", "a", "b",      "c",   " ",      " ",  "\n", "\r",
                                           "1", "x", "'",      "l",   "😀",      "你", "e",  "<",
                                           "s", ">", "\u0301", "<s>", "<mask>", "+"};
  std::vector<std::string> chosen(generator() % 40);
  for (std::string& fragment : chosen) fragment = fragments[generator() % fragments.size()];
  return chosen;
}

Tokens encode_in_pieces(const data::Tokenizer& tokenizer, const std::vector<std::string>& pieces) {
  Tokens all;
  size_t given = 0;
  tokenizer.encode_pieces([&] { return given < pieces.size() ? std::string_view(pieces[given++]) : ""; },
                          [&](const Tokens& tokens) { all.insert(all.end(), tokens.begin(), tokens.end()); });
  return all;
}

std::string streamed(const data::Tokenizer& tokenizer, const Tokens& prompt, const Tokens& tokens) {
  data::TextStream stream(tokenizer, prompt);
  std::vector<std::string> parts;
  for (const int64_t token : tokens) parts.push_back(stream.add(token));
  parts.push_back(stream.finish());
  return join(parts, "|");
}

}  // namespace

TEST_CASE("a vocabulary like Llama 2's marks spaces, falls back on bytes, and has its own special tokens") {
  const auto tokenizer = tokenizer_from(llama_like_file(), "{}", R"({"eos_token": {"content": "</s>"}})");
  const Tokens tokens{1, 6, 5, 3, 6, 10 + '\n', 10 + 0xC3, 10 + 0xB6};
  CHECK(tokenizer->encode("ab  a\nö") == tokens);
  CHECK(tokenizer->encode_plain("ab  a\nö") == Tokens(tokens.begin() + 1, tokens.end()));
  CHECK(tokenizer->decode(tokens) == "ab  a ö");
  CHECK(tokenizer->decode_exact({6, -1, 10 + '\n', 266, 2, 10 + 0xC3}) == "a\n</s>\uFFFD");
  CHECK(tokenizer->special_tokens().end == 2);
  CHECK(!tokenizer->special_tokens().padding);
  CHECK(tokenizer_from(llama_like_file(), R"({"model": {"byte_fallback": false}})")->encode_plain("aöüb") ==
        Tokens{6, 0, 5});
  check_error<InputError>([&] { tokenizer->encode("\xFF"); }, "is not UTF-8");
}

TEST_CASE("the steps are those of tokenizer.json, whatever class is named") {
  for (const char* name : {"LlamaTokenizerFast", "GPT2Tokenizer", "CodeLlamaTokenizer"}) {
    const std::string config = Json{{"tokenizer_class", name}}.dump();
    const auto tokenizer = tokenizer_from(llama_like_file(), "{}", config);
    CHECK(tokenizer->encode_plain("a</s>a") == Tokens{6, 2, 6});
    CHECK(tokenizer->decode_exact(tokenizer->encode_plain(" a")) == " a");
    check_error<InputError>(
        [&] { tokenizer_from(llama_like_file(), R"({"normalizer": {"type": "Nmt"}})", config); }, "'Nmt'");
  }
}

TEST_CASE("tokenizer_config.json adds tokens, with the ids that it says") {
  const auto with_id = [](int id) {
    return tokenizer_from(llama_like_file(), "{}",
                          concat(R"({"pad_token": "<pad>", "added_tokens_decoder": {")", id,
                                 R"(": {"content": "<new>", "rstrip": true, "normalized": false}}})"));
  };
  const auto tokenizer = saved_and_loaded(*with_id(266));
  CHECK(tokenizer->encode_plain("<new> \n<pad>") == Tokens{266, 267});
  CHECK(tokenizer->decode({266, 267}) == "<new>");
  CHECK(tokenizer->special_tokens().padding == 267);
  check_error<InputError>([&] { with_id(300); }, "the id 300, but it would have 266");
}

TEST_CASE("with ignore_merges, a word in the vocabulary is one token") {
  const auto tokenizer = tokenizer_from(bart_like_file(), llama3_steps, generic_class);
  CHECK(tokenizer->encode("x1 x1") == Tokens{7, 10 + ' ', 10 + 'x', 10 + '1'});
}

TEST_CASE("a stream gives whole characters, no special token, and no space before the text") {
  const auto tokenizer = tokenizer_from(llama_like_file());
  CHECK(streamed(*tokenizer, {1}, {6, 6, 2}) == "a| a||");
  CHECK(streamed(*tokenizer, {1, 5}, {6}) == " a|");
  CHECK(streamed(*tokenizer, {5}, {10 + 0xE4, 10 + 0xBD, 10 + 0xA0, 10 + 0xE4, 4, 10 + 0xE4}) ==
        "||你||\uFFFDa||\uFFFD");
}

TEST_CASE("any text decodes to itself") {
  std::mt19937 generator(1);
  for (const auto& tokenizer :
       {tokenizer_from(bart_like_file()), tokenizer_from(bart_like_file(), llama3_steps),
        tokenizer_from(llama_like_file(), R"({"added_tokens": null})")}) {
    for (int trial = 0; trial < 300; ++trial) {
      // This token takes the spaces before it.
      std::vector<std::string> fragments = random_fragments(generator);
      std::erase(fragments, "<mask>");
      const std::string text = join(fragments, "");
      REQUIRE(tokenizer->decode_exact(tokenizer->encode_plain(text)) == text);
    }
  }
}

TEST_CASE("a text in pieces has the tokens of the whole") {
  const char* fussy_steps = R"({"normalizer": {"type": "Sequence", "normalizers": [
          {"type": "NFC"}, {"type": "Replace", "pattern": {"Regex": "(?<=a)b+$|^ +"}, "content": "c"}]},
      "added_tokens": [{"id": 266, "content": "<mask>", "lstrip": true, "rstrip": true, "normalized": false},
                       {"id": 267, "content": "a+", "single_word": true}, {"id": 268, "content": "a+a"}],
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Digits"}, {"type": "ByteLevel", "add_prefix_space": true}]}})";
  std::mt19937 generator(2);
  for (const auto& tokenizer :
       {tokenizer_from(bart_like_file()), tokenizer_from(bart_like_file(), llama3_steps),
        tokenizer_from(bart_like_file(), fussy_steps), tokenizer_from(llama_like_file()),
        tokenizer_from(llama_like_file(), R"({"normalizer": null,
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}})")}) {
    for (int trial = 0; trial < 1000; ++trial) {
      const std::vector<std::string> pieces = random_fragments(generator);
      INFO(in_quotes(join(pieces, "")));
      REQUIRE(encode_in_pieces(*tokenizer, pieces) == tokenizer->encode_plain(join(pieces, "")));
    }
  }
}

TEST_CASE("a long word merges as a whole, even where its end decides its first token") {
  // Later pairs of letters merge first, so the pairing runs back from the end.
  constexpr int letters = 1501;
  Json model{{"type", "BPE"}};
  std::string word, next;
  for (int id = letters - 1; id >= 0; --id) {
    const std::string letter = Json::parse(concat("\"\\u", in_hexadecimal(0x4E00 + id).substr(4), "\""));
    model["vocab"][letter] = id;
    if (!next.empty()) {
      model["vocab"][letter + next] = letters + id;
      model["merges"].push_back(concat(letter, " ", next));
    }
    word.insert(0, next = letter);
  }
  Tokens expected{0};
  for (int id = 1; id < letters; id += 2) expected.push_back(letters + id);
  CHECK(tokenizer_from({{"model", model}, {"decoder", {{"type", "Fuse"}}}})->encode(word) == expected);

  Tokens pairs(500'000, 9);
  pairs.front() = 6;
  CHECK(tokenizer_from(llama_like_file())->encode_plain(std::string(999'999, 'a')) == pairs);
}
