#include "text/encoding/patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "mantissa/core/error.h"

namespace mantissa::data {
namespace {

using CompiledPattern = std::shared_ptr<const pcre2_code>;

std::string describe_pattern_error(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

uint32_t pattern_property(const pcre2_code* code, uint32_t property) {
  uint32_t value = 0;
  pcre2_pattern_info(code, property, &value);
  return value;
}

/// PCRE2's \s also takes U+180E, which Unicode and Hugging Face no longer count as a space.
std::string with_unicode_spaces(std::string regex) {
  constexpr bool has_property = PCRE2_MINOR >= 40;
  for (size_t i = regex.find('\\'); has_property && i < regex.size(); i = regex.find('\\', i + 2)) {
    if (regex[i + 1] == 's' || regex[i + 1] == 'S')
      regex.replace(i + 1, 1, regex[i + 1] == 's' ? "p{White_Space}" : "P{White_Space}");
  }
  return regex;
}

CompiledPattern compile(const Pattern& pattern) {
  const std::string text = pattern.is_regex ? with_unicode_spaces(pattern.text) : pattern.text;
  // In Hugging Face's dialect, ^ and $ match at every line.
  const uint32_t options = PCRE2_UTF | (pattern.is_regex ? PCRE2_UCP | PCRE2_MULTILINE : PCRE2_LITERAL);
  int error = 0;
  size_t place = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), options, &error, &place, nullptr),
      pcre2_code_free);
  if (!code || pattern_property(code.get(), PCRE2_INFO_MATCHEMPTY) != 0)
    throw Error("this version cannot follow its pattern ", in_quotes(pattern.text), ": ",
                code ? "it can match an empty text" : describe_pattern_error(error));
  // Where this fails, matching is only slower.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
  return code;
}

/// A hard partial match tells exactly where more text could change the outcome, for any pattern.
class Matching : public HoldingStage {
 protected:
  explicit Matching(const pcre2_code* code)
      : HoldingStage(4 * (size_t{pattern_property(code, PCRE2_INFO_MAXLOOKBEHIND)} + 1)), code_(code) {}

  /// Calls `visit` with each settled match and the gap before it, and gives the settled gap after the last.
  template <class Visit>
  std::string_view scan(std::string_view text, size_t from, bool ends, Visit visit) {
    // The default limit on backtracking would refuse a very long word.
    pcre2_set_match_limit(limits_.get(), std::min<size_t>(10'000'000 + 16 * text.size(), UINT32_MAX));
    const uint32_t options = PCRE2_NO_UTF_CHECK | (ends ? 0 : PCRE2_PARTIAL_HARD);
    const size_t* bounds = pcre2_get_ovector_pointer(match_.get());
    for (; from < text.size(); from = bounds[1]) {
      int outcome = find(text, from, options);
      if (outcome == PCRE2_ERROR_JIT_STACKLIMIT) outcome = find(text, from, options | PCRE2_NO_JIT);
      if (outcome == PCRE2_ERROR_NOMATCH) break;
      if (outcome == PCRE2_ERROR_PARTIAL) return text.substr(from, bounds[0] - from);
      if (outcome < 0)
        throw InputError("the tokeniser's pattern fails on ", in_quotes(text.substr(from)), ": ",
                         describe_pattern_error(outcome));
      visit(text.substr(from, bounds[0] - from), text.substr(bounds[0], bounds[1] - bounds[0]));
    }
    return text.substr(from);
  }

  static size_t end_of(std::string_view part, std::string_view text) {
    return part.data() - text.data() + part.size();
  }

 private:
  int find(std::string_view text, size_t from, uint32_t options) {
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from, options,
                       match_.get(), limits_.get());
  }

  const pcre2_code* code_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match_{pcre2_match_data_create(1, nullptr),
                                                                        pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

class Splitting final : public Matching {
 public:
  Splitting(const pcre2_code* code, const SplitRule& rule, Stage& next)
      : Matching(code), rule_(rule), next_(next) {}

 private:
  size_t take(std::string_view text, size_t from, bool ends) override {
    const std::string_view rest = scan(text, from, ends, [&](std::string_view gap, std::string_view match) {
      pass(rule_.keeps_gaps ? gap : "", rule_.cuts_before);
      pass(rule_.keeps_matches ? match : "", rule_.cuts_after);
    });
    pass(rule_.keeps_gaps ? rest : "", ends);
    return end_of(rest, text);
  }

  void pass(std::string_view text, bool ends) {
    if (text.empty() && !(ends && is_open_)) return;
    next_.add(text, ends);
    is_open_ = !ends;
  }

  SplitRule rule_;
  Stage& next_;
  bool is_open_ = false;
};

class Replacing final : public Matching {
 public:
  Replacing(const pcre2_code* code, std::string_view replacement, Stage& next)
      : Matching(code), replacement_(replacement), next_(next) {}

 private:
  size_t take(std::string_view text, size_t from, bool ends) override {
    changed_.clear();
    const std::string_view rest = scan(text, from, ends, [&](std::string_view gap, std::string_view) {
      changed_.append(gap).append(replacement_);
    });
    next_.add(changed_.append(rest), ends);
    return end_of(rest, text);
  }

  std::string_view replacement_;
  Stage& next_;
  std::string changed_;
};

}  // namespace

Step split_step(const Pattern& pattern, const SplitRule& rule) {
  return [code = compile(pattern), rule](Stage& next, Encoding&) {
    return std::make_unique<Splitting>(code.get(), rule, next);
  };
}

Step replace_step(const Pattern& pattern, const std::string& replacement) {
  return [code = compile(pattern), replacement](Stage& next, Encoding&) {
    return std::make_unique<Replacing>(code.get(), replacement, next);
  };
}

}  // namespace mantissa::data
