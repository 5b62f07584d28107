#include "byte_pairs.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <nlohmann/json.hpp>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <map>

#include "mantissa/core/error.h"

// GPT-2's scheme (Radford and others, 2019): text is cut into words, and each word's bytes are merged in
// pairs, in the order in which the merges were learnt.

namespace mantissa::data {
namespace {

using Json = nlohmann::json;

constexpr std::string_view word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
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

class BytePairs final : public Tokenizer {
 public:
  explicit BytePairs(std::string text) : file_(std::move(text)) {
    const Json json =
        Json::parse(file_, [](int depth, Json::parse_event_t, const Json&) { return depth < 8; });
    const Json& vocabulary = json.at("model").at("vocab");
    if (json.at("pre_tokenizer").at("type") != "ByteLevel" || vocabulary.at("<pad>") != padding_token ||
        vocabulary.at("</s>") != end_token)
      throw Error("it is not BART's byte-level BPE");
    adds_space_ = json.at("pre_tokenizer").value("add_prefix_space", false);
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
    // No text gives these, and bart-large-cnn's table has no row for the last, <mask>.
    while (texts_.back().empty()) texts_.pop_back();
  }

  int64_t size() const override { return std::ssize(texts_); }

  Tokens encode(std::string_view sentence) const override {
    const std::string text = concat(adds_space_ && !sentence.starts_with(' ') ? " " : "", sentence);
    if (!is_utf8(text)) throw InputError(in_quotes(sentence), " is not UTF-8");
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    Tokens tokens{begin_token};
    for (size_t start = 0; start < text.size();) {
      const int found = pcre2_match(words_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                    start, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      const size_t end = found > 0 ? pcre2_get_ovector_pointer(match.get())[1] : text.size();
      for (; start < end; start = std::min(end, start + longest_word))
        add_word(text.substr(start, std::min(longest_word, end - start)), tokens);
    }
    tokens.push_back(end_token);
    return tokens;
  }

  std::string decode(const Tokens& tokens) const override {
    std::string text;
    for (const int64_t token : tokens) text += token >= 0 && token < size() ? texts_[token] : "";
    std::ranges::replace_if(
        text, [](unsigned char byte) { return byte < ' '; }, ' ');
    // A model may stop inside a character, which this replaces.
    return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  std::string file_name() const override { return byte_pair_file; }
  std::string file_contents() const override { return file_; }

 private:
  struct Merge {
    size_t rank;
    int64_t token;
  };

  static pcre2_code* compile_words() {
    int error = 0;
    size_t place = 0;
    return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(word_pattern.data()), word_pattern.size(),
                         PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &place, nullptr);
  }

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
  bool adds_space_ = false;
  std::vector<std::string> texts_;  ///< Empty for a special token.
  std::array<int64_t, 256> byte_tokens_{};
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> words_{compile_words(), pcre2_code_free};
};

}  // namespace

std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(std::string json) {
  return std::make_unique<BytePairs>(std::move(json));
}

}  // namespace mantissa::data
