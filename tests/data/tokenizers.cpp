#include "support/tokenizer_files.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

const std::vector<std::string> odd_lines{"10⁶ m²", "你好，（世界）！", "  two  spaces ", "a\ttab ▁mark <s>",
                                         "ﬁ e\u0301 é"};

std::unique_ptr<data::Tokenizer> published_with(const std::string& changes) {
  return tokenizer_from(bart_like_file(), changes);
}

/// As Hugging Face's BPE does it, for text that its vocabulary has the letters of.
std::vector<std::string> merged(const Json& merges, std::vector<std::string> parts) {
  for (auto merge = merges.begin(); merge != merges.end();) {
    const auto place = std::ranges::adjacent_find(
        parts, [&](const auto& a, const auto& b) { return *merge == concat(a, " ", b); });
    if (place == parts.end()) {
      ++merge;
      continue;
    }
    *place += place[1];
    parts.erase(place + 1);
    merge = merges.begin();
  }
  return parts;
}

}  // namespace

TEST_CASE("a learnt vocabulary gives text back as it went in, also from its files") {
  for (const int64_t size : {100, 600}) {
    const auto learnt = data::train_tokenizer({odd_lines, odd_lines}, size);
    const TemporaryFolder folder;
    for (const auto& [name, contents] : learnt->files()) folder.write(name, contents);
    const auto loaded = data::load_tokenizer(folder.path());
    for (const std::string& line : odd_lines) CHECK(loaded->decode(learnt->encode(line)) == line);
    CHECK(learnt->encode("m").back() == learnt->special_tokens().end);
    CHECK(loaded->decode_exact(learnt->encode_plain(odd_lines[3])) == odd_lines[3]);
    CHECK((loaded->decode(learnt->encode("unseen ж😀")) == "unseen ж😀") == (size == 600));
  }
  check_error<InputError>([] { data::train_tokenizer({odd_lines, odd_lines}, 8); }, "raise its size");
}

TEST_CASE("the merges that are written for Hugging Face give the same tokens") {
  const auto learnt = data::train_tokenizer({{"banana bandana", "a nab"}, {"cabana", "canal ban"}}, 30);
  const Json model = Json::parse(learnt->files().at(data::byte_pair_file))["model"];
  for (const std::string word : {"banana", "nabanal", "canada"}) {
    std::vector<std::string> letters{"▁"};
    for (const char letter : word) letters.emplace_back(1, letter);
    data::Tokens tokens;
    for (const std::string& part : merged(model["merges"], letters)) tokens.push_back(model["vocab"][part]);
    CHECK(tokens == learnt->encode_plain(word));
  }
}

TEST_CASE("a published vocabulary merges bytes in the order of its rules") {
  const auto tokenizer = published_with("{}");
  const data::Tokens tokens{0, 10 + 'a', 4, 10 + ' ', 5, 6, 10 + 0xC3, 10 + 0xB6, 2};
  CHECK(tokenizer->size() == 267);
  CHECK(tokenizer->encode("abc ab aö") == tokens);
  CHECK(tokenizer->decode(tokens) == "abc ab aö");
}

TEST_CASE("its added tokens and its normalizer are followed") {
  const auto tokenizer = published_with(R"({
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]},
      "added_tokens": [{"id": 266, "content": "<mask>", "special": true, "lstrip": true},
                       {"id": 267, "content": "c+", "single_word": true}]})");
  const data::Tokens tokens{0, 5, 266, 267, 10 + ' ', 4, 10 + '+', 2};
  CHECK(tokenizer->encode("Ａb  <mask>C+ bc+") == tokens);
  CHECK(tokenizer->decode(tokens) == "abc+ bc+");
}

TEST_CASE("a setting that would change its tokens otherwise is refused by name") {
  check_error<InputError>([] { published_with(R"({"normalizer": {"type": "Strip"}})"); },
                          "normalizer has 'Strip'");
  check_error<InputError>([] { published_with(R"({"model": {"dropout": 0.1}})"); }, "its dropout");
  check_error<InputError>(
      [] { published_with(R"({"post_processor": {"type": "TemplateProcessing", "single": []}})"); },
      "its post_processor");
  const std::map<std::string, std::string> refusals{
      {R"({"model": {"type": "Unigram"}})", "Unigram"},
      {R"({"model": {"merges": ["a z"]}})", "lacks 'az'"},
      {R"({"model": {"vocab": {"far": 4000000000}}})", "the id of 'far'"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "pre_tokenizer has 'Whitespace'"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a*"}, "behavior": "Isolated"}})", "'a*'"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder has 'WordPiece'"}};
  for (const auto& refusal : refusals)
    check_error<InputError>([&] { published_with(refusal.first); }, refusal.second);
}

TEST_CASE("the older pair of files gives the same tokens, and no added token is passed over") {
  const TemporaryFolder folder;
  folder.write("vocab.json", bart_like_file()["model"]["vocab"].dump());
  folder.write("merges.txt", "#version: 0.2\nb c\r\na b\nĠ a\n");
  CHECK(data::load_tokenizer(folder.path())->encode("abc ab") == published_with("{}")->encode("abc ab"));
  folder.write(data::tokenizer_config_file, R"({"additional_special_tokens": ["<new>"]})");
  CHECK(data::load_tokenizer(folder.path())->encode("ab<new>") == data::Tokens{0, 5, 267, 2});
  std::filesystem::remove(folder.path() / "vocab.json");
  check_error<InputError>([&] { data::load_tokenizer(folder.path()); }, "tokenizer.json is missing");
}
