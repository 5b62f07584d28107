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

TEST_CASE("padding to a multiple adds only padding, and keeps within the limit") {
  const data::ParallelText text = numbered_pairs(12);
  const auto tokenizer = data::train_tokenizer(text, 200);
  const auto batch_with = [&](int64_t multiple, int64_t limit) {
    return data::TextLoader(text, *tokenizer,
                            {.batch_size = 12, .max_tokens = limit, .pad_to_multiple_of = multiple})
        .batch(0, 0);
  };
  const data::TextBatch plain = batch_with(1, 100), padded = batch_with(64, 100);
  CHECK(Shape{padded.source.size(1), padded.decoder_inputs.size(1), padded.targets.size(1)} ==
        Shape{64, 64, 64});
  CHECK(identical(slice(padded.source, 1, 0, plain.source.size(1)), plain.source));
  CHECK(identical(sum(padded.source_mask, 1), sum(plain.source_mask, 1)));
  CHECK(sum(padded.targets != -100).item<int64_t>() == plain.target_tokens);
  CHECK(batch_with(64, 50).source.size(1) == 50);
  check_error([&] { batch_with(0, 50); }, "padding multiple");
}

TEST_CASE("empty and long pairs are counted and left out") {
  const data::ParallelText text{{"a", " ", "a a a a a a a a"}, {"b", "b", "b"}};
  const data::TextLoader loader(text, *data::train_tokenizer(text, 20), {.max_tokens = 4});
  CHECK(Shape{loader.size(), loader.empty_pairs(), loader.long_pairs()} == Shape{1, 1, 1});
}
