#include <array>
#include <cstdio>
#include <set>

#include "support/data_files.h"

#include "mantissa/data/text_loader.h"

using namespace mantissa;
using namespace mantissa::test;
using Lines = std::vector<std::string>;

namespace {

/// Pair n has n % 9 + 1 words on each side, of which the first is its number.
data::ParallelText numbered_pairs(int count) {
  data::ParallelText text;
  for (int n = 0; n < count; ++n) {
    text.sources.push_back(concat(n));
    text.targets.push_back(concat(n));
    for (int word = 0; word < n % 9; ++word) {
      text.sources.back() += " größer";
      text.targets.back() += " larger";
    }
  }
  return text;
}

}  // namespace

TEST_CASE("lines are the same however the file was saved") {
  const TemporaryFolder folder;
  const Lines expected{"eins", "", "zwölf"};
  for (const char* text : {"eins\n\nzwölf\n", "eins\n\nzwölf", "eins\r\n\r\nzwölf\r\n",
                           "\xEF\xBB\xBF"
                           "eins\n\nzwölf\n"}) {
    CHECK(data::read_lines(folder.write("plain", text)) == expected);
    write_gzipped(folder.path() / "packed.gz", text);
    CHECK(data::read_lines(folder.path() / "packed.gz") == expected);
  }
}

TEST_CASE("blank lines at the end of one file pair with nothing") {
  const TemporaryFolder folder;
  const data::FilePair files{folder.write("a.de", "eins\n \t\n\n"), folder.write("a.en", "one")};
  CHECK(data::load_parallel_text(files).sources == Lines{"eins"});
}

TEST_CASE("text that cannot be paired is refused with the cause") {
  const TemporaryFolder folder;
  const auto refused = [&](const std::string& source, const std::string& message) {
    check_error<InputError>(
        [&] {
          data::load_parallel_text({folder.write("a.de", source), folder.write("a.en", "one\ntwo\n")});
        },
        message);
  };
  refused("eins\n", "a.de has 1 lines, but");
  refused("eins\nzw\xF6lf\n", "a.de is not UTF-8 text, from line 2 on");
  refused("eins\rzwei\r", "ends its lines with CR alone");
  refused(std::string(data::max_line_bytes + 1, 'x'), "give each sentence a line");
}

TEST_CASE("a learnt vocabulary gives text back, also from its file") {
  const auto learnt = data::train_tokenizer(numbered_pairs(50), 60);
  const data::Tokens tokens = learnt->encode("17 größer larger");
  CHECK(tokens.back() == data::end_token);
  const TemporaryFolder folder;
  folder.write(learnt->file_name(), learnt->file_contents());
  CHECK(data::load_tokenizer(folder.path())->decode(tokens) == "17 größer larger");
  check_error<InputError>([] { data::train_tokenizer(numbered_pairs(50), 8); }, "raise its size");
}

TEST_CASE("a published vocabulary merges bytes in the order of its rules") {
  const TemporaryFolder folder;
  // Byte b has the id 10 + b. Those that do not print are spelt with the characters from U+0100 on.
  std::string bytes;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    std::array<char, 32> entry{};
    std::snprintf(entry.data(), entry.size(), R"(, "\u%04x": %d)", prints ? byte : spare++, 10 + byte);
    bytes += entry.data();
  }
  folder.write(data::byte_pair_file, R"({"pre_tokenizer": {"type": "ByteLevel"},
      "model": {"type": "BPE", "merges": ["b c", "a b", "Ġ a"], "vocab": {
        "<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "bc": 4, "ab": 5, "Ġa": 6, "x1": 7, "x2": 8, "x3": 9)" +
                                         bytes + R"(, "<mask>": 266}}})");
  const auto tokenizer = data::load_tokenizer(folder.path());
  const data::Tokens tokens{0, 10 + 'a', 4, 10 + ' ', 5, 6, 10 + 0xC3, 10 + 0xB6, 2};
  CHECK(tokenizer->size() == 266);
  CHECK(tokenizer->encode("abc ab aö") == tokens);
  CHECK(tokenizer->decode(tokens) == "abc ab aö");
}

TEST_CASE("an epoch has each pair once, with its own translation, in batches of like lengths") {
  const data::ParallelText text = numbered_pairs(90);
  const auto tokenizer = data::train_tokenizer(text, 200);
  data::TextLoader loader(text, *tokenizer, {.batch_size = 4});
  std::set<int> seen;
  int64_t places = 0;
  int64_t tokens = 0;
  for (int64_t index = 0; index < loader.batches_per_epoch(); ++index) {
    const data::TextBatch batch = loader.batch(1, index);
    places += batch.targets.numel();
    tokens += batch.target_tokens;
    CHECK(sum(batch.targets != -100).item<int64_t>() == batch.target_tokens);
    for (int64_t row = 0; row < batch.source.size(0); ++row) {
      const auto decoded = [&](const Tensor& ids) {
        return tokenizer->decode(select(ids, 0, row).to_vector<int64_t>());
      };
      const int n = std::stoi(decoded(batch.source));
      CHECK(seen.insert(n).second);
      CHECK(decoded(batch.decoder_inputs) == text.targets[n]);
      CHECK(decoded(maximum(batch.targets, 1)) == text.targets[n]);
    }
  }
  CHECK(seen.size() == 90);
  CHECK(tokens > 0.95 * places);
  CHECK(identical(loader.batch(1, 3).source,
                  data::TextLoader(text, *tokenizer, {.batch_size = 4}).batch(1, 3).source));
  CHECK_FALSE(identical(loader.batch(1, 3).source, loader.batch(2, 3).source));
}

TEST_CASE("empty and long pairs are counted and left out") {
  const data::ParallelText text{{"a", " ", "a a a a a a a a"}, {"b", "b", "b"}};
  const data::TextLoader loader(text, *data::train_tokenizer(text, 20), {.max_tokens = 4});
  CHECK(Shape{loader.size(), loader.empty_pairs(), loader.long_pairs()} == Shape{1, 1, 1});
}
