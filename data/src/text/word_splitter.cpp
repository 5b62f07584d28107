#include "text/word_splitter.h"

#include "unicode.h"

#include "mantissa/core/error.h"

namespace mantissa::data {
namespace {

using Json = nlohmann::json;

/// GPT-2's pattern for words.
constexpr const char* word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Calls `visit` with the bounds of each match, and then those of its first group if it has one.
void for_each_match(const pcre2_code* pattern, const std::string& text,
                    const std::function<void(const size_t*)>& visit) {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(2, nullptr), pcre2_match_data_free);
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());
  const auto* subject = reinterpret_cast<PCRE2_SPTR>(text.data());
  for (size_t start = 0; pcre2_match(pattern, subject, text.size(), start,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr) > 0;
       start = bounds[1])
    visit(bounds);
}

std::string as_literal(const std::string& text) {
  std::string literal;
  for (const char byte : text)
    literal += concat(std::ispunct(static_cast<unsigned char>(byte)) != 0 ? "\\" : "", byte);
  return literal;
}

}  // namespace

WordSplitter::WordSplitter(const Json& file, const TokenizerConfig& options)
    : words_(compile(file.at("pre_tokenizer").value("use_regex", true) ? word_pattern : "(?s).+")),
      adds_space_(
          options.add_prefix_space.value_or(file.at("pre_tokenizer").value("add_prefix_space", false))) {
  add_normalizer(file.value("normalizer", Json()));
  Json tokens = file.value("added_tokens", Json::array());
  for (const Json& token : tokens)
    added_.push_back({token.at("content"), token.at("id"), token.value("special", false)});
  // Of several tokens that start at one place, the longest wins.
  std::stable_sort(tokens.begin(), tokens.end(), [](const Json& a, const Json& b) {
    return a.at("content").get_ref<const std::string&>().size() >
           b.at("content").get_ref<const std::string&>().size();
  });
  raw_ = stage_of(tokens, false, options.split_special_tokens);
  normal_ = stage_of(tokens, true, options.split_special_tokens);
}

WordSplitter::Pattern WordSplitter::compile(const std::string& pattern) {
  int error = 0;
  size_t place = 0;
  Pattern code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                             PCRE2_UTF | PCRE2_UCP, &error, &place, nullptr),
               pcre2_code_free);
  if (!code) throw Error("its added_tokens are too many");
  return code;
}

void WordSplitter::add_normalizer(const Json& normalizer) {
  if (normalizer.is_null()) return;
  const std::string type = normalizer.at("type");
  if (type == "Sequence") {
    for (const Json& step : normalizer.at("normalizers")) add_normalizer(step);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    normalizers_.emplace_back([form = NormalForm{type.back() == 'C', type[2] == 'K'}](
                                  const std::string& text) { return normalized(text, form); });
  } else if (type == "Lowercase") {
    normalizers_.emplace_back(in_lower_case);
  } else {
    throw Error("its normalizer has ", in_quotes(type),
                ", but this version follows only NFC, NFD, NFKC, NFKD and Lowercase");
  }
}

std::string WordSplitter::normalize(std::string text) const {
  for (const auto& step : normalizers_) text = step(text);
  return text;
}

WordSplitter::Stage WordSplitter::stage_of(const Json& tokens, bool is_normalized, bool skips_special) const {
  Stage stage;
  std::vector<std::string> choices;
  for (const Json& token : tokens) {
    const bool is_special = token.value("special", false), is_word = token.value("single_word", false);
    if (token.value("normalized", !is_special) != is_normalized || (is_special && skips_special)) continue;
    const std::string text =
        is_normalized ? normalize(token.at("content")) : token.at("content").get<std::string>();
    stage.ids[text] = token.at("id");
    choices.push_back(concat(token.value("lstrip", false) ? "(?:(?<!\\s)\\s++)?" : "",
                             is_word ? "(?<!\\w)" : "", "(", as_literal(text), ")", is_word ? "(?!\\w)" : "",
                             token.value("rstrip", false) ? "\\s*" : ""));
  }
  if (!choices.empty()) stage.pattern = compile(concat("(?|", join(choices, "|"), ")"));
  return stage;
}

void WordSplitter::extract_added_tokens(const Stage& stage, const std::string& text, std::vector<Part>& parts,
                                        const std::function<void(const std::string&)>& take_rest) {
  size_t done = 0;
  if (stage.pattern) {
    for_each_match(stage.pattern.get(), text, [&](const size_t* bounds) {
      if (bounds[0] > done) take_rest(text.substr(done, bounds[0] - done));
      parts.push_back({.added_token = stage.ids.at(text.substr(bounds[2], bounds[3] - bounds[2]))});
      done = bounds[1];
    });
  }
  if (done < text.size()) take_rest(text.substr(done));
}

void WordSplitter::split_words(std::string text, std::vector<Part>& parts) const {
  if (adds_space_ && !text.starts_with(' ')) text.insert(0, " ");
  for_each_match(words_.get(), text, [&](const size_t* bounds) {
    parts.push_back({text.substr(bounds[0], bounds[1] - bounds[0])});
  });
}

std::vector<WordSplitter::Part> WordSplitter::split(const std::string& text) const {
  std::vector<Part> parts;
  extract_added_tokens(raw_, text, parts, [&](const std::string& raw) {
    extract_added_tokens(normal_, normalize(raw), parts,
                         [&](const std::string& plain) { split_words(plain, parts); });
  });
  return parts;
}

}  // namespace mantissa::data
