#include "mantissa/data/tokenizer.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include "byte_pairs.h"
#include "formats.h"

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

class SentencePieces final : public Tokenizer {
 public:
  explicit SentencePieces(std::string model) : model_(std::move(model)) {
    if (!pieces_.LoadFromSerializedProto(model_).ok())
      throw Error("it is cut short, or is no SentencePiece model");
    if (pieces_.pad_id() != padding_token || pieces_.eos_id() != end_token)
      throw Error("it must have been trained with pad_id=", padding_token, " and eos_id=", end_token);
  }

  int64_t size() const override { return pieces_.GetPieceSize(); }

  Tokens encode(std::string_view text) const override {
    const std::vector<int> ids = pieces_.EncodeAsIds(std::string(text));
    Tokens tokens(ids.begin(), ids.end());
    tokens.push_back(end_token);
    return tokens;
  }

  std::string decode(const Tokens& tokens) const override {
    std::vector<int> ids;
    for (const int64_t token : tokens)
      ids.push_back(static_cast<int>(token >= 0 && token < size() ? token : unknown_token));
    return pieces_.DecodeIds(ids);
  }

  std::string file_name() const override { return sentencepiece_file; }
  std::string file_contents() const override { return model_; }

 private:
  std::string model_;
  sentencepiece::SentencePieceProcessor pieces_;
};

/// In bytes. Longer lines are not learnt from.
constexpr size_t longest_sample = 16384;

/// Both sides of evenly spaced pairs.
class Sample final : public sentencepiece::SentenceIterator {
 public:
  explicit Sample(const ParallelText& text) : text_(text) {}

  bool done() const override { return pair() >= text_.size(); }
  void Next() override { ++position_; }
  const std::string& value() const override {
    return (position_ % 2 == 0 ? text_.sources : text_.targets)[pair()];
  }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  int64_t pair() const { return position_ / 2 * (1 + (text_.size() - 1) / 500'000); }

  const ParallelText& text_;
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<Tokenizer> train_tokenizer(const ParallelText& text, int64_t size) {
  Sample sample(text);
  std::string model;
  const std::unordered_map<std::string, std::string> settings{{"model_type", "bpe"},
                                                              {"character_coverage", "1"},
                                                              {"hard_vocab_limit", "false"},
                                                              {"minloglevel", "2"},
                                                              {"num_threads", "1"},
                                                              {"max_sentence_length", concat(longest_sample)},
                                                              {"vocab_size", concat(size)},
                                                              {"bos_id", concat(begin_token)},
                                                              {"pad_id", concat(padding_token)},
                                                              {"eos_id", concat(end_token)},
                                                              {"unk_id", concat(unknown_token)}};
  const auto status = sentencepiece::SentencePieceTrainer::Train(settings, &sample, &model);
  if (status.ok()) return std::make_unique<SentencePieces>(std::move(model));
  const std::string cause = status.ToString();
  if (cause.find("required_chars") != std::string::npos)
    throw InputError("a vocabulary of ", size, " cannot hold even the text's characters; raise ",
                     OptionName::vocabulary_size);
  if (cause.find("sentences_.empty") != std::string::npos)
    throw InputError("cannot learn a vocabulary: every line is blank, or has over ", longest_sample,
                     " bytes");
  throw InputError("cannot learn a vocabulary from this text: ", cause);
}

std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& folder) {
  const bool has_pieces = is_present(folder / sentencepiece_file);
  const std::filesystem::path path = folder / (has_pieces ? sentencepiece_file : byte_pair_file);
  if (!is_present(path)) {
    if (is_present(folder / "merges.txt"))
      throw InputError(path, " is missing; get it from where the rest of the folder came from");
    return nullptr;
  }
  return parse_tokenizer(path, read_text_file(path, int64_t{64} << 20));
}

std::unique_ptr<Tokenizer> parse_tokenizer(const std::filesystem::path& path, std::string contents) {
  try {
    if (path.filename() == sentencepiece_file) return std::make_unique<SentencePieces>(std::move(contents));
    return make_byte_pair_tokenizer(std::move(contents));
  } catch (const std::exception& error) {
    throw InputError("cannot use ", path, ": ", error.what());
  }
}

}  // namespace mantissa::data
