#include "text/tokenizers/json_parts.h"

namespace mantissa::data {

Json parse_to_depth(const std::string& text, int max_depth) {
  return Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) { return depth < max_depth; });
}

const Json& field(const Json& object, const std::string& key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

std::vector<Json> steps_of(const Json& part) {
  if (part.is_null()) return {};
  if (part.at("type") != "Sequence") return std::vector<Json>(1, part);
  std::vector<Json> steps;
  for (const char* key : {"normalizers", "pretokenizers", "processors", "decoders"}) {
    for (const Json& inner : field(part, key)) {
      for (const Json& step : steps_of(inner)) steps.push_back(step);
    }
  }
  return steps;
}

void refuse_step(const char* part, const Json& step, const char* followed) {
  throw Error("its ", part, " has ", in_quotes(step.at("type").get<std::string>()),
              ", but this version follows only ", followed);
}

Json replacing(const char* from, const char* to, const char* kind) {
  return {{"type", "Replace"}, {"pattern", {{kind, from}}}, {"content", to}};
}

Json space_mark_decoder(bool drops_first_space) {
  Json steps{replacing(space_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (drops_first_space) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

Json template_processor(const std::map<std::string, int64_t>& before,
                        const std::map<std::string, int64_t>& after) {
  Json processor{{"type", "TemplateProcessing"}, {"special_tokens", Json::object()}};
  const auto add_text = [&](Json& parts, const char* name) {
    const auto add_tokens = [&](const std::map<std::string, int64_t>& tokens) {
      for (const auto& [text, id] : tokens) {
        parts.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
        processor["special_tokens"][text] = {{"id", text}, {"ids", {id}}, {"tokens", {text}}};
      }
    };
    add_tokens(before);
    parts.push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
    add_tokens(after);
  };
  add_text(processor["single"], "A");
  add_text(processor["pair"], "A");
  add_text(processor["pair"], "B");
  return processor;
}

std::string config_to_save(Json settings) {
  // A model's own class, such as BartTokenizer, would override the settings in tokenizer.json.
  settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  settings["clean_up_tokenization_spaces"] = false;
  settings["model_input_names"] = {"input_ids", "attention_mask"};
  return settings.dump(2) + "\n";
}

}  // namespace mantissa::data
