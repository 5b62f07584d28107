#include "mantissa/data/token_text.h"

#include <numeric>
#include <set>

#include "support/data_files.h"
#include "support/tokenizer_files.h"

using namespace mantissa;
using namespace mantissa::test;
using data::Tokens;

namespace {

/// Each token is its own place.
data::TokenText counting_text(int64_t size) {
  Tokens tokens(size);
  std::iota(tokens.begin(), tokens.end(), 0);
  return data::TokenText(tokens);
}

}  // namespace

TEST_CASE("a file has the tokens of its whole text, gzipped or not, without its byte-order mark") {
  // Long enough that pieces end inside characters.
  std::string text;
  while (text.size() < 600'000) text += "ab 😀😀😀你  a\r\n";
  const TemporaryFolder folder;
  write_gzipped(folder.path() / "text.gz", text);
  const auto tokenizer = tokenizer_from(llama_like_file());
  const Tokens expected = tokenizer->encode_plain(text);
  for (const auto& path : {folder.path() / "text.gz", folder.write("text", "\xEF\xBB\xBF" + text)}) {
    const data::TokenText tokens = data::tokenize_file(path, *tokenizer);
    CHECK(tokens.read(0, tokens.size()) == expected);
  }
}

TEST_CASE("a file that is no text is refused with its name and the cause") {
  const TemporaryFolder folder;
  const auto tokenizer = tokenizer_from(llama_like_file());
  const std::map<std::string, std::string> faults{
      {"", "text is empty"},
      {"\xEF\xBB\xBF", "text is empty"},
      {std::string("\xFF\xFEx\0", 4), "text is UTF-16"},
      {std::string("a\nb\0", 4), "text is not UTF-8 text: line 2 has a NUL byte"},
      {std::string(300'000, '\n') + "caf\xE9 au lait", "line 300001 has bytes that make no character"},
      {"cut short \xE4\xBD", "line 1 has bytes that make no character"}};
  for (const auto& fault : faults)
    check_error<InputError>([&] { data::tokenize_file(folder.write("text", fault.first), *tokenizer); },
                            fault.second);
}

TEST_CASE("characters are numbered in code point order, and one that is lacking is named") {
  const TemporaryFolder folder;
  const auto made = data::character_tokenizer({folder.write("one", "😀b a\r\n"), folder.write("two", "éa")});
  const auto tokenizer = saved_and_loaded(*made);
  CHECK(made->size() == 7);
  CHECK(tokenizer->encode("\n\r abé😀") == Tokens{0, 1, 2, 3, 4, 5, 6});
  CHECK(tokenizer->decode_exact({2, 2, 6, 1, 0}) == "  😀\r\n");
  check_error<InputError>([&] { data::tokenize_file(folder.write("three", "aßb"), *tokenizer); },
                          "three: the tokeniser has no token for the character 'ß' (U+00DF)");
}

TEST_CASE("a slice reads its own tokens, and equal tokens have one checksum however they are stored") {
  const data::TokenText wide = counting_text(70'000);
  CHECK(wide.slice(65'000, 70'000).slice(535, 600).read(0, 2) == Tokens{65'535, 65'536});
  CHECK(wide.slice(0, 100).checksum() == counting_text(100).checksum());
  CHECK(wide.slice(1, 101).checksum() != counting_text(100).checksum());
  check_error([&] { wide.slice(0, 10).read(5, 11); }, "from 5 to 11 in a text of 10");
  check_error([] { data::TokenText(Tokens{-1}); }, "-1 is out of range");
}

TEST_CASE("sequential windows predict each token but the first once") {
  for (int64_t size = 2; size < 16; ++size) {
    const data::WindowLoader loader(counting_text(size),
                                    {.batch_size = 2, .context = 3, .order = data::WindowOrder::sequential});
    Tokens predicted;
    for (int64_t index = 0; index < loader.batches_per_epoch(); ++index) {
      const data::TokenBatch batch = loader.batch(0, index);
      REQUIRE(batch.targets.shape() == Shape{loader.samples_in(index), 3});
      Tokens targets = batch.targets.to_vector<int64_t>();
      const Tokens inputs = batch.inputs.to_vector<int64_t>();
      for (size_t i = 0; i < inputs.size(); ++i)
        CHECK(inputs[i] == (targets[i] == -100 ? 0 : targets[i] - 1));
      std::erase(targets, -100);
      CHECK(std::ssize(targets) == loader.targets_in(index));
      predicted.insert(predicted.end(), targets.begin(), targets.end());
    }
    CHECK(predicted == counting_text(size).read(1, size));
  }
}

TEST_CASE("random windows start anywhere that they fit, as the seed, the epoch and the index decide") {
  const auto starts = [](uint64_t seed, int64_t epoch, int64_t index) {
    const data::WindowLoader loader(counting_text(10),
                                    {.batch_size = 100, .context = 4, .seed = seed, .batches_per_epoch = 2});
    const data::TokenBatch batch = loader.batch(epoch, index);
    const Tokens inputs = batch.inputs.to_vector<int64_t>(), targets = batch.targets.to_vector<int64_t>();
    Tokens firsts;
    for (size_t i = 0; i < inputs.size(); i += 4) {
      firsts.push_back(inputs[i]);
      REQUIRE(targets[i + 3] == inputs[i] + 4);
    }
    return firsts;
  };
  const Tokens first = starts(0, 0, 0);
  CHECK(std::set(first.begin(), first.end()) == std::set<int64_t>{0, 1, 2, 3, 4, 5});
  CHECK(first == starts(0, 0, 0));
  for (const Tokens& other : {starts(1, 0, 0), starts(0, 1, 0), starts(0, 0, 1)}) CHECK(first != other);
  CHECK(data::WindowLoader(counting_text(100), {.batch_size = 2, .context = 8}).batches_per_epoch() == 6);
  CHECK(data::WindowLoader(counting_text(9), {.batch_size = 2, .context = 8}).batches_per_epoch() == 1);
}

TEST_CASE("windows refuse a text that is too short, and a batch that does not exist") {
  check_error<InputError>([] { data::WindowLoader(counting_text(8), {.context = 8}); },
                          "takes 9 tokens, but it has 8");
  check_error<InputError>(
      [] { data::WindowLoader(counting_text(1), {.order = data::WindowOrder::sequential}); },
      "takes 2 tokens, but it has 1");
  check_error([] { data::WindowLoader(counting_text(9), {.context = 8}).batch(0, 1); },
              "there is no batch 1");
}
