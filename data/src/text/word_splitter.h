#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <nlohmann/json.hpp>
#include <pcre2.h>

#include <functional>

#include "text/tokenizer_kinds.h"

namespace mantissa::data {

/// The pre-tokenisation of a tokenizer.json: it extracts the added tokens, normalises the rest, and splits
/// that into words.
class WordSplitter {
 public:
  struct AddedToken {
    std::string text;
    int64_t id;
    bool is_special;
  };
  struct Part {
    std::string word;
    std::optional<int64_t> added_token;
  };

  /// Throws an Error that names any setting that it cannot follow.
  WordSplitter(const nlohmann::json& file, const TokenizerConfig& options);

  const std::vector<AddedToken>& added_tokens() const { return added_; }
  bool adds_space() const { return adds_space_; }
  /// `text` must be UTF-8.
  std::vector<Part> split(const std::string& text) const;

 private:
  using Pattern = std::unique_ptr<pcre2_code, void (*)(pcre2_code*)>;

  /// The added tokens that are looked for before normalising, or those after.
  struct Stage {
    Pattern pattern{nullptr, pcre2_code_free};
    std::map<std::string, int64_t> ids;
  };

  static Pattern compile(const std::string& pattern);
  void add_normalizer(const nlohmann::json& normalizer);
  std::string normalize(std::string text) const;
  Stage stage_of(const nlohmann::json& tokens, bool is_normalized, bool skips_special) const;
  static void extract_added_tokens(const Stage& stage, const std::string& text, std::vector<Part>& parts,
                                   const std::function<void(const std::string&)>& take_rest);
  void split_words(std::string text, std::vector<Part>& parts) const;

  std::vector<std::function<std::string(const std::string&)>> normalizers_;
  std::vector<AddedToken> added_;
  Stage raw_, normal_;
  Pattern words_;
  bool adds_space_;
};

}  // namespace mantissa::data
