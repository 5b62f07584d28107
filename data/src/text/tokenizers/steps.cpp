#include "text/tokenizers/steps.h"

#include "text/encoding/added_tokens.h"
#include "text/encoding/patterns.h"

namespace mantissa::data {
namespace {

/// GPT-2's pattern for words (Radford and others, 2019).
constexpr const char* word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

bool is_normalized(const Json& token) { return token.value("normalized", !token.value("special", false)); }

Pattern pattern_of(const Json& step) {
  const bool is_regex = step.at("pattern").contains("Regex");
  return {step["pattern"].at(is_regex ? "Regex" : "String"), is_regex};
}

Step normalizer_step(const Json& step) {
  const std::string type = step.at("type");
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const NormalForm form{.composed = type.back() == 'C', .compatible = type[2] == 'K'};
    return mapping_step([form](const std::string& text) { return normalized(text, form); });
  }
  if (type == "Lowercase") return mapping_step(in_lower_case);
  if (type == "Prepend") return prefix_step({.prefix = step.at("prepend")});
  if (type == "Replace") return replace_step(pattern_of(step), step.at("content"));
  refuse_step("normalizer", step, "NFC, NFD, NFKC, NFKD, Lowercase, Prepend and Replace");
}

SplitRule split_rule(const Json& step) {
  const std::string behavior = step.at("behavior");
  const bool inverts = step.value("invert", false);
  if (behavior == "Isolated") return {};
  if (behavior == "Removed") return {.keeps_matches = inverts, .keeps_gaps = !inverts};
  if (behavior == "MergedWithPrevious" && !inverts) return {.cuts_before = false};
  if (behavior == "MergedWithNext" && !inverts) return {.cuts_after = false};
  throw Error("this version cannot follow its pre_tokenizer's Split with the behavior ", in_quotes(behavior),
              inverts ? " and invert" : "");
}

void add_metaspace(const Json& step, std::vector<Step>& steps) {
  const std::string mark = step.at("replacement");
  const std::string scheme =
      field(step, "add_prefix_space") == false ? "never" : step.value("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    throw Error("this version cannot follow its prepend_scheme, ", in_quotes(scheme));
  steps.push_back(replace_step({" ", /*is_regex=*/false}, mark));
  if (scheme != "never")
    steps.push_back(prefix_step({mark, /*skips_if_present=*/true, /*only_at_text_start=*/scheme == "first"}));
  if (field(step, "split") != false)
    steps.push_back(split_step({mark, /*is_regex=*/false}, {.cuts_after = false}));
}

void add_pre_tokenizer(const Json& step, bool is_last, std::vector<Step>& steps) {
  const std::string type = step.at("type");
  if (type == "ByteLevel" && is_last) {
    if (step.value("add_prefix_space", false)) steps.push_back(prefix_step({" ", /*skips_if_present=*/true}));
    if (step.value("use_regex", true)) steps.push_back(split_step({word_pattern}));
  } else if (type == "Digits") {
    steps.push_back(split_step({step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"}));
  } else if (type == "Split") {
    steps.push_back(split_step(pattern_of(step), split_rule(step)));
  } else if (type == "Metaspace") {
    add_metaspace(step, steps);
  } else {
    refuse_step("pre_tokenizer", step, "Digits, Split, Metaspace, and ByteLevel as the last step");
  }
}

Template template_of_step(const Json& step) {
  const std::string type = step.at("type");
  Template result;
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    result.before.push_back(step.at("cls").at(1));
    result.after.push_back(step.at("sep").at(1));
  } else if (type == "TemplateProcessing") {
    int texts = 0;
    for (const Json& part : step.at("single")) {
      if (part.contains("Sequence")) {
        ++texts;
        continue;
      }
      const std::string name = part.at("SpecialToken").at("id");
      for (const Json& id : step.at("special_tokens").at(name).at("ids"))
        (texts == 0 ? result.before : result.after).push_back(id);
    }
    if (texts != 1) throw Error("its post_processor must have the text once in its single template");
  } else if (type != "ByteLevel") {
    refuse_step("post_processor", step,
                "TemplateProcessing, RobertaProcessing, BertProcessing and ByteLevel");
  }
  return result;
}

}  // namespace

std::vector<Step> normalizer_steps(const Json& file) {
  std::vector<Step> steps;
  for (const Json& step : steps_of(field(file, "normalizer"))) steps.push_back(normalizer_step(step));
  return steps;
}

std::string text_of_added_token(const Json& token, const std::vector<Step>& normalizers) {
  const std::string content = token.at("content");
  return is_normalized(token) ? after_steps(normalizers, content) : content;
}

std::vector<Step> steps_before_merging(const Json& file, bool splits_special_tokens) {
  const std::vector<Step> normalizers = normalizer_steps(file);
  std::vector<AddedToken> raw, normal;
  for (const Json& token : field(file, "added_tokens")) {
    (is_normalized(token) ? normal : raw)
        .push_back({.text = text_of_added_token(token, normalizers),
                    .id = token.at("id"),
                    .strips_left = token.value("lstrip", false),
                    .strips_right = token.value("rstrip", false),
                    .is_single_word = token.value("single_word", false),
                    .stays_text = splits_special_tokens && token.value("special", false)});
  }

  std::vector<Step> steps;
  if (!raw.empty()) steps.push_back(added_tokens_step(raw));
  steps.insert(steps.end(), normalizers.begin(), normalizers.end());
  if (!normal.empty()) steps.push_back(added_tokens_step(normal));
  const std::vector<Json> splitters = steps_of(field(file, "pre_tokenizer"));
  for (const Json& step : splitters) add_pre_tokenizer(step, &step == &splitters.back(), steps);
  return steps;
}

bool is_byte_level(const Json& file) {
  const std::vector<Json> steps = steps_of(field(file, "pre_tokenizer"));
  return std::ranges::any_of(steps, [](const Json& step) { return step.at("type") == "ByteLevel"; });
}

Template template_of(const Json& post_processor) {
  Template whole;
  for (const Json& step : steps_of(post_processor)) {
    const auto [before, after] = template_of_step(step);
    whole.before.insert(whole.before.begin(), before.begin(), before.end());
    whole.after.insert(whole.after.end(), after.begin(), after.end());
  }
  return whole;
}

}  // namespace mantissa::data
