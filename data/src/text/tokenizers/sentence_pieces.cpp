#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include "text/tokenizers/json_parts.h"
#include "text/tokenizers/spelling.h"
#include "text/tokenizers/tokenizer_kinds.h"
#include "text/valid_text.h"

#include "mantissa/core/error.h"
#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

/// The numbering of a learnt vocabulary, which is the same as a published BART's.
constexpr int64_t begin_token = 0, padding_token = 1, end_token = 2, unknown_token = 3;

/// SentencePiece writes a space as space_mark, so any in the text are first replaced by a noncharacter.
constexpr const char* escaped_space_mark = "\uFDD0";

class SentencePieces final : public Tokenizer {
 public:
  explicit SentencePieces(std::string model) : model_(std::move(model)) {
    if (!pieces_.LoadFromSerializedProto(model_).ok())
      throw Error("it is cut short, or is no SentencePiece model");
    if (pieces_.pad_id() != padding_token || pieces_.eos_id() != end_token)
      throw Error("it must have been trained with pad_id=", padding_token, " and eos_id=", end_token);
    normalizes_ = pieces_.EncodeAsIds("a  b") == pieces_.EncodeAsIds("a b");
  }

  int64_t size() const override { return pieces_.GetPieceSize(); }

  SpecialTokens special_tokens() const override {
    return {pieces_.bos_id() < 0 ? std::nullopt : std::optional<int64_t>(pieces_.bos_id()), end_token,
            padding_token};
  }

  Tokens encode(std::string_view text) const override {
    Tokens tokens = encode_plain(text);
    tokens.push_back(end_token);
    return tokens;
  }

  Tokens encode_plain(std::string_view text) const override {
    const std::vector<int> ids =
        pieces_.EncodeAsIds(replaced(std::string(text), space_mark, normalizes_ ? " " : escaped_space_mark));
    return {ids.begin(), ids.end()};
  }

  std::string decode(const Tokens& tokens) const override {
    std::vector<int> ids;
    for (const int64_t token : tokens)
      ids.push_back(static_cast<int>(token >= 0 && token < size() ? token : unknown_token));
    return one_line(replaced(pieces_.DecodeIds(ids), escaped_space_mark, space_mark));
  }

  /// The escape may be spelt by several byte tokens.
  std::string decode_exact(const Tokens& tokens) const override {
    return replaced(Tokenizer::decode_exact(tokens), escaped_space_mark, space_mark);
  }

  TokenSpelling spelling(int64_t token) const override {
    if (token < 0 || token >= size()) return {};
    const auto id = static_cast<int>(token);
    if (pieces_.IsByte(id)) return {with_byte_token_read(piece(id))};
    return {replaced(replaced(piece(id), space_mark, " "), escaped_space_mark, space_mark),
            pieces_.IsControl(id) || pieces_.IsUnknown(id)};
  }

  bool drops_first_space() const override { return true; }

  std::map<std::string, std::string> files() const override {
    const Json config{{"bos_token", "<s>"},
                      {"pad_token", "<pad>"},
                      {"eos_token", "</s>"},
                      {"unk_token", "<unk>"},
                      {"split_special_tokens", true}};
    return {{sentencepiece_file, model_},
            {byte_pair_file, for_hugging_face().dump(-1, ' ', false, Json::error_handler_t::replace)},
            {tokenizer_config_file, config_to_save(config)}};
  }

 private:
  const std::string& piece(int64_t token) const { return pieces_.IdToPiece(static_cast<int>(token)); }

  /// SentencePiece merges the neighbours that form its lowest-numbered piece, so each way to split a piece
  /// becomes a merge.
  Json merging_model() const {
    const auto is_text = [&](int id) {
      return !pieces_.IsControl(id) && !pieces_.IsUnknown(id) && !pieces_.IsByte(id);
    };
    Json vocabulary = Json::object(), merges = Json::array();
    bool has_bytes = false;
    for (int id = 0; id < size(); ++id) {
      vocabulary[piece(id)] = id;
      has_bytes |= pieces_.IsByte(id);
      for (size_t cut = 1; is_text(id) && cut < piece(id).size(); ++cut) {
        const std::string left = piece(id).substr(0, cut), right = piece(id).substr(cut);
        if (is_text(pieces_.PieceToId(left)) && is_text(pieces_.PieceToId(right)))
          merges.push_back(concat(left, " ", right));
      }
    }
    return {{"type", "BPE"},    {"vocab", vocabulary},
            {"merges", merges}, {"unk_token", piece(unknown_token)},
            {"fuse_unk", true}, {"byte_fallback", has_bytes}};
  }

  Json for_hugging_face() const {
    Json before = Json::array({replacing(space_mark, escaped_space_mark)});
    if (normalizes_)
      before = {{{"type", "Nmt"}},
                {{"type", "NFKC"}},
                replacing(" +", " ", "Regex"),
                replacing("^ | $", "", "Regex")};
    before.insert(before.end(), {{{"type", "Prepend"}, {"prepend", space_mark}}, replacing(" ", space_mark)});
    Json after = space_mark_decoder(/*drops_first_space=*/true);
    after["decoders"].push_back(replacing(escaped_space_mark, space_mark));
    return {{"version", "1.0"},
            {"added_tokens", Json::array()},
            {"normalizer", {{"type", "Sequence"}, {"normalizers", before}}},
            {"model", merging_model()},
            {"post_processor", template_processor({}, {{piece(end_token), end_token}})},
            {"decoder", after}};
  }

  std::string model_;
  sentencepiece::SentencePieceProcessor pieces_;
  bool normalizes_ = false;  ///< As SentencePiece does by default, and the first release's vocabularies do.
};

/// In bytes. Longer lines are not learnt from.
constexpr size_t longest_sample = 16384;

/// Both sides of evenly spaced pairs.
class TrainingSentences final : public sentencepiece::SentenceIterator {
 public:
  explicit TrainingSentences(const ParallelText& text) : text_(text) {}

  bool done() const override { return pair() >= text_.size(); }
  void Next() override { ++position_; }
  const std::string& value() const override {
    line_ = replaced((position_ % 2 == 0 ? text_.sources : text_.targets)[pair()], space_mark,
                     escaped_space_mark);
    // The trainer would drop these, and so might never see their characters.
    for (const char* name : {"s>", "/s>", "pad>", "unk>"})
      line_ = replaced(line_, concat("<", name), concat("< ", name));
    return line_;
  }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  int64_t pair() const { return position_ / 2 * (1 + (text_.size() - 1) / 500'000); }

  const ParallelText& text_;
  int64_t position_ = 0;
  mutable std::string line_;
};

sentencepiece::util::Status train_sentencepiece(const ParallelText& text, int64_t size, bool with_bytes,
                                                std::string& model) {
  std::unordered_map<std::string, std::string> settings{{"model_type", "bpe"},
                                                        {"character_coverage", "1"},
                                                        {"hard_vocab_limit", "false"},
                                                        {"normalization_rule_name", "identity"},
                                                        {"remove_extra_whitespaces", "false"},
                                                        {"byte_fallback", with_bytes ? "true" : "false"},
                                                        {"minloglevel", "2"},
                                                        {"num_threads", "1"},
                                                        {"max_sentence_length", concat(longest_sample)},
                                                        {"vocab_size", concat(size)},
                                                        {"bos_id", concat(begin_token)},
                                                        {"pad_id", concat(padding_token)},
                                                        {"eos_id", concat(end_token)},
                                                        {"unk_id", concat(unknown_token)}};
  // The one character that the trainer would leave out.
  const auto has_tab = [](const std::string& line) { return line.find('\t') != std::string::npos; };
  if (std::ranges::any_of(text.sources, has_tab) || std::ranges::any_of(text.targets, has_tab))
    settings["user_defined_symbols"] = "\t";
  TrainingSentences sample(text);
  return sentencepiece::SentencePieceTrainer::Train(settings, &sample, &model);
}

}  // namespace

std::unique_ptr<Tokenizer> make_sentencepiece_tokenizer(std::string model) {
  return std::make_unique<SentencePieces>(std::move(model));
}

std::unique_ptr<Tokenizer> train_tokenizer(const ParallelText& text, int64_t size) {
  // Byte fallback's 256 tokens would crowd the words out of a smaller vocabulary.
  constexpr int64_t least_size_with_bytes = 512;
  std::string model;
  if (size >= least_size_with_bytes && train_sentencepiece(text, size, /*with_bytes=*/true, model).ok())
    return make_sentencepiece_tokenizer(std::move(model));
  const auto status = train_sentencepiece(text, size, /*with_bytes=*/false, model);
  if (status.ok()) return make_sentencepiece_tokenizer(std::move(model));
  const std::string cause = status.ToString();
  if (cause.find("required_chars") != std::string::npos)
    throw InputError("a vocabulary of ", size, " cannot hold even the text's characters; raise ",
                     OptionName::vocabulary_size);
  if (cause.find("sentences_.empty") != std::string::npos)
    throw InputError("cannot learn a vocabulary: every line is blank, or has over ", longest_sample,
                     " bytes");
  throw InputError("cannot learn a vocabulary from this text: ", cause);
}

}  // namespace mantissa::data
