#include <algorithm>
#include <array>
#include <map>

#include "text/json_depth.h"
#include "text/word_splitter.h"

#include "mantissa/core/error.h"

// GPT-2's scheme (Radford and others, 2019): text is cut into words, and each word's bytes are merged in
// pairs, in the order in which the merges were learnt.

namespace mantissa::data {
namespace {

using Json = nlohmann::json;

constexpr size_t longest_word = 1024;  // Merging is quadratic, so a longer one is taken in parts.

/// The file spells each byte as one visible character: its own in Latin-1, or else the next from U+0100.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
    const int code = is_visible ? byte : spare++;
    spellings[byte] = code < 128 ? std::string{static_cast<char>(code)}
                                 : std::string{static_cast<char>(0xC0 | code >> 6),
                                               static_cast<char>(0x80 | (code & 0x3F))};
  }
  return spellings;
}

bool adds_bos_and_eos(const Json& processor) {
  const std::string type = processor.is_null() ? "ByteLevel" : processor.at("type");
  if (type == "Sequence") return std::ranges::all_of(processor.at("processors"), adds_bos_and_eos);
  // Hugging Face's BartTokenizer adds them if the file does not.
  if (type == "ByteLevel") return true;
  if (type != "TemplateProcessing")
    return processor.at("cls").at(1) == begin_token && processor.at("sep").at(1) == end_token;
  std::string parts;
  for (const Json& part : processor.at("single")) parts += part.front().at("id").get<std::string>();
  return parts == "<s>A</s>";
}

const Json& checked(const Json& file) {
  const Json& model = file.at("model");
  if (file.at("pre_tokenizer").at("type") != "ByteLevel" || model.at("vocab").at("<pad>") != padding_token ||
      model.at("vocab").at("</s>") != end_token)
    throw Error("it is not BART's byte-level BPE");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"}) {
    if (const Json value = model.value(key, Json());
        !value.is_null() && value != Json("") && value != 0 && value != false)
      throw Error("this version cannot follow its ", key, ", ", value.dump());
  }
  if (!adds_bos_and_eos(file.value("post_processor", Json())))
    throw Error("its post_processor must put <s> before the text and </s> after it");
  if (const Json decoder = file.value("decoder", Json());
      !decoder.is_null() && decoder.at("type") != "ByteLevel")
    throw Error("its decoder must be ByteLevel");
  return file;
}

class BytePairs final : public Tokenizer {
 public:
  BytePairs(const Json& json, std::string text, const TokenizerConfig& options)
      : file_(std::move(text)), options_(options), splitter_(checked(json), options) {
    const Json& vocabulary = json.at("model").at("vocab");
    texts_.resize(vocabulary.size());
    const auto id_of = [&](const std::string& spelling) {
      const auto id = vocabulary.at(spelling).get<int64_t>();
      if (id < 0 || id >= std::ssize(texts_))
        throw Error("the id of ", in_quotes(spelling), " is out of range");
      return id;
    };
    const std::array<std::string, 256> spellings = byte_spellings();
    for (size_t byte = 0; byte < spellings.size(); ++byte)
      texts_[byte_tokens_[byte] = id_of(spellings[byte])] = static_cast<char>(byte);
    for (const Json& merge : json.at("model").at("merges")) {
      // Older files have "a b" where newer ones have ["a", "b"].
      const std::string both =
          merge.is_string() ? merge.get<std::string>()
                            : concat(merge.at(0).get<std::string>(), " ", merge.at(1).get<std::string>());
      const std::string left = both.substr(0, both.find(' '));
      const std::string right = both.substr(left.size() + 1);
      merges_.try_emplace({id_of(left), id_of(right)}, Merge{merges_.size(), id_of(left + right)});
      texts_[id_of(left + right)] = texts_[id_of(left)] + texts_[id_of(right)];
    }
    const int64_t room = std::ssize(texts_) + std::ssize(splitter_.added_tokens());
    texts_.resize(room);
    for (const auto& [content, id, is_special] : splitter_.added_tokens()) {
      if (id < 0 || id >= room) throw Error("the id of ", in_quotes(content), " is out of range");
      texts_[id] = is_special ? "" : content;
    }
    // A model may have no embedding for these. bart-large-cnn has none for <mask>.
    while (texts_.back().empty()) texts_.pop_back();
  }

  int64_t size() const override { return std::ssize(texts_); }

  Tokens encode(std::string_view sentence) const override {
    const std::string text(sentence);
    if (!is_utf8(text)) throw InputError(in_quotes(text), " is not UTF-8");
    Tokens tokens{begin_token};
    for (const auto& [word, added_token] : splitter_.split(text)) {
      if (added_token) tokens.push_back(*added_token);
      for (size_t start = 0; start < word.size(); start += longest_word)
        add_word(word.substr(start, longest_word), tokens);
    }
    tokens.push_back(end_token);
    return tokens;
  }

  std::string decode(const Tokens& tokens) const override {
    std::string text;
    for (const int64_t token : tokens) text += token >= 0 && token < size() ? texts_[token] : "";
    return one_line(std::move(text));
  }

  std::map<std::string, std::string> files() const override {
    return {{byte_pair_file, file_},
            {tokenizer_config_file, to_json({splitter_.adds_space(), options_.split_special_tokens})}};
  }

 private:
  struct Merge {
    size_t rank;
    int64_t token;
  };

  void add_word(const std::string& word, Tokens& tokens) const {
    Tokens parts;
    for (const unsigned char byte : word) parts.push_back(byte_tokens_[byte]);
    while (true) {
      const Merge* best = nullptr;
      int64_t place = 0;
      for (int64_t i = 1; i < std::ssize(parts); ++i) {
        const auto merge = merges_.find({parts[i - 1], parts[i]});
        if (merge == merges_.end() || (best != nullptr && best->rank <= merge->second.rank)) continue;
        best = &merge->second;
        place = i;
      }
      if (best == nullptr) break;
      parts[place - 1] = best->token;
      parts.erase(parts.begin() + place);
    }
    tokens.insert(tokens.end(), parts.begin(), parts.end());
  }

  std::string file_;
  TokenizerConfig options_;
  WordSplitter splitter_;
  std::vector<std::string> texts_;  ///< Empty for a special token.
  std::array<int64_t, 256> byte_tokens_{};
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
};

}  // namespace

std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(std::string json, const TokenizerConfig& options) {
  const Json file = parse_to_depth(json, 8);
  return std::make_unique<BytePairs>(file, std::move(json), options);
}

}  // namespace mantissa::data
