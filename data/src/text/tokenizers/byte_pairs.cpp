#include "text/encoding/merging.h"
#include "text/tokenizers/spelling.h"
#include "text/tokenizers/steps.h"
#include "text/tokenizers/tokenizer_kinds.h"

namespace mantissa::data {
namespace {

/// The model of a tokenizer.json, without its added tokens.
class Vocabulary {
 public:
  explicit Vocabulary(const Json& model) {
    for (const auto& entry : model.at("vocab").items()) {
      const Symbol id = checked_id(entry.key(), entry.value(), model["vocab"].size());
      if (id >= entries_.size()) entries_.resize(id + 1);
      ids_[entries_[id] = entry.key()] = id;
    }
  }

  /// Ids may leave gaps, but not so wide that a small file could take much memory.
  static Symbol checked_id(const std::string& entry, const Json& id, size_t entries) {
    if (!id.is_number_integer() || id < 0 || id > entries + (1 << 16))
      throw Error("the id of ", in_quotes(entry), " is out of range");
    return id.get<uint32_t>();
  }

  const std::vector<std::string>& entries() const { return entries_; }

  Symbol id_of(const std::string& entry, const char* role) const {
    const auto found = ids_.find(entry);
    if (found == ids_.end()) throw Error("its vocab lacks ", in_quotes(entry), ", which is ", role);
    return found->second;
  }

 private:
  std::vector<std::string> entries_;
  std::unordered_map<std::string, Symbol> ids_;
};

const Json& checked_model(const Json& model) {
  if (const Json& type = field(model, "type"); type.is_null() ? !model.contains("merges") : type != "BPE")
    throw Error("its model is ", type.is_null() ? "without merges" : type.dump(),
                ", but this version follows only BPE");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const Json& value = field(model, key); !value.is_null() && value != Json("") && value != 0)
      throw Error("this version cannot follow its ", key, ", ", value.dump());
  }
  return model;
}

Alphabet alphabet_of(const Json& file, const Vocabulary& vocabulary) {
  const Json& model = file.at("model");
  Alphabet alphabet{.is_byte_level = is_byte_level(file), .fuses_unknown = field(model, "fuse_unk") == true};
  alphabet.bytes.fill(no_symbol);
  if (const Json& unknown = field(model, "unk_token");
      unknown.is_string() && model["vocab"].contains(unknown))
    alphabet.unknown = vocabulary.id_of(unknown, "its unk_token");
  const bool falls_back = field(model, "byte_fallback") == true && !alphabet.is_byte_level;
  const bool ignores_merges = field(model, "ignore_merges") == true;
  for (Symbol id = 0; id < vocabulary.entries().size(); ++id) {
    const std::string& entry = vocabulary.entries()[id];
    const std::string text = alphabet.is_byte_level ? read_byte_level(entry).value_or("") : entry;
    if (text.empty()) continue;
    if (const std::string byte = falls_back ? with_byte_token_read(text) : text;
        byte.size() == 1 && (alphabet.is_byte_level || byte != text))
      alphabet.bytes[static_cast<unsigned char>(byte.front())] = id;
    if (!alphabet.is_byte_level && first_character(text).bytes == text.size())
      alphabet.characters[first_character(text).code] = id;
    if (ignores_merges) {
      alphabet.whole_words[text] = id;
      alphabet.longest_whole_word = std::max(alphabet.longest_whole_word, text.size());
    }
  }
  return alphabet;
}

Merges merges_of(const Json& model, const Vocabulary& vocabulary) {
  Merges merges(vocabulary.entries());
  const auto add = [&](const std::string& left, const std::string& right) {
    const auto id_of = [&](const std::string& entry) { return vocabulary.id_of(entry, "in its merges"); };
    merges.add(id_of(left), id_of(right), id_of(left + right));
  };
  for (const Json& merge : model.at("merges")) {
    // Older files have "a b" where newer ones have ["a", "b"].
    if (!merge.is_string()) {
      add(merge.at(0), merge.at(1));
      continue;
    }
    const auto& both = merge.get_ref<const std::string&>();
    const size_t space = both.find(' ');
    if (space == std::string::npos) throw Error("its merge ", in_quotes(both), " is not a pair");
    add(both.substr(0, space), both.substr(space + 1));
  }
  return merges;
}

Decoder decoder_of(const Json& file) {
  if (!field(file, "decoder").is_null()) return Decoder(file["decoder"]);
  if (!is_byte_level(file)) throw Error("it has no decoder");
  return Decoder(Json{{"type", "ByteLevel"}});
}

class BytePairs final : public Tokenizer {
 public:
  BytePairs(const Json& file, const Vocabulary& vocabulary, const Json& config,
            std::map<std::string, std::string> files)
      : steps_(steps_before_merging(file, field(config, "split_special_tokens") == true)),
        alphabet_(alphabet_of(file, vocabulary)),
        merges_(merges_of(file.at("model"), vocabulary)),
        template_(template_of(field(file, "post_processor"))),
        files_(std::move(files)) {
    const Decoder decoder = decoder_of(file);
    drops_first_space_ = decoder.drops_first_space();
    for (const std::string& entry : vocabulary.entries())
      spellings_.push_back({decoder.bytes_of(entry, /*is_added=*/false)});
    const std::vector<Step> normalizers = normalizer_steps(file);
    const Json& added = field(file, "added_tokens");
    for (const Json& token : added) {
      const std::string content = token.at("content");
      const Symbol id =
          Vocabulary::checked_id(content, token.at("id"), vocabulary.entries().size() + added.size());
      if (id >= spellings_.size()) spellings_.resize(id + 1);
      spellings_[id] = {decoder.bytes_of(text_of_added_token(token, normalizers), /*is_added=*/true),
                        token.value("special", false)};
      if (field(config, "bos_token") == token["content"]) special_.begin = id;
      if (field(config, "eos_token") == token["content"]) special_.end = id;
      if (field(config, "pad_token") == token["content"]) special_.padding = id;
    }
    for (const Tokens& side : {template_.before, template_.after}) {
      for (const int64_t id : side) {
        if (id < 0 || id >= std::ssize(spellings_))
          throw Error("its post_processor adds the id ", id, ", which is out of range");
      }
    }
  }

  int64_t size() const override { return std::ssize(spellings_); }
  SpecialTokens special_tokens() const override { return special_; }

  Tokens encode(std::string_view text) const override {
    Tokens tokens = encode_plain(text);
    tokens.insert(tokens.begin(), template_.before.begin(), template_.before.end());
    tokens.insert(tokens.end(), template_.after.begin(), template_.after.end());
    return tokens;
  }

  Tokens encode_plain(std::string_view text) const override {
    Encoding encoding;
    chain_into(encoding).add(checked_text(text), true);
    return std::move(encoding.tokens);
  }

  void encode_pieces(const TextPieces& next_piece,
                     const std::function<void(const Tokens&)>& take) const override {
    Encoding encoding;
    Chain chain = chain_into(encoding);
    for (bool ends = false; !ends; encoding.tokens.clear()) {
      const std::string_view piece = checked_text(next_piece());
      ends = piece.empty();
      chain.add(piece, ends);
      take(encoding.tokens);
    }
  }

  TokenSpelling spelling(int64_t token) const override {
    return token >= 0 && token < size() ? spellings_[token] : TokenSpelling();
  }

  bool drops_first_space() const override { return drops_first_space_; }
  std::map<std::string, std::string> files() const override { return files_; }

 private:
  static std::string_view checked_text(std::string_view text) {
    if (valid_utf8_bytes(text) < text.size()) throw InputError(in_quotes(text), " is not UTF-8");
    return text;
  }

  Chain chain_into(Encoding& encoding) const {
    return {steps_, merging_stage(alphabet_, merges_, encoding.tokens), encoding};
  }

  std::vector<Step> steps_;
  Alphabet alphabet_;
  Merges merges_;
  Template template_;
  std::map<std::string, std::string> files_;
  std::vector<TokenSpelling> spellings_;
  SpecialTokens special_;
  bool drops_first_space_ = false;
};

}  // namespace

std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(const Json& file, const Json& config,
                                                    std::map<std::string, std::string> files) {
  return std::make_unique<BytePairs>(file, Vocabulary(checked_model(file.at("model"))), config,
                                     std::move(files));
}

}  // namespace mantissa::data
