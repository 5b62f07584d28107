#include <set>

#include "json_fields.h"

#include "mantissa/amp/policy.h"
#include "mantissa/core/file.h"

namespace mantissa::amp {
namespace {

constexpr int64_t most_bytes = int64_t{1} << 18;
constexpr const char* exempt_word = "exempt";
constexpr const char* lower_word = "lower";

Json parse(const std::string& text) {
  constexpr int most_depth = 6;
  // The library keeps the last of two equal keys, which would silently drop half of a user's list.
  std::array<std::set<std::string>, most_depth + 2> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > most_depth) throw InputError("it is nested deeper than a policy can be");
    if (event == Json::parse_event_t::object_start) keys.at(depth + 1).clear();
    if (event == Json::parse_event_t::key && !keys.at(depth).insert(value.get<std::string>()).second)
      throw InputError("the key ", in_quotes(value.get<std::string>()), " appears twice");
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("it is not JSON in UTF-8:", message.substr(message.find(' '), 200));
  }
}

Policy with_list(Policy policy, const Json& names, bool allow) {
  for (const std::string& op : as_names(names)) {
    if (std::ranges::count(allow ? policy.denied() : policy.allowed(), &find_op(op)) > 0)
      throw InputError(op, " is both allowed and denied");
    policy = allow ? policy.allow(op) : policy.deny(op);
  }
  return policy;
}

Policy with_layer_rules(Policy policy, const Json& rules) {
  read_members(rules, [&](const std::string& layers, const Json& value) {
    const std::string word = as_text(value);
    if (word == exempt_word || word == lower_word) {
      policy = word == exempt_word ? policy.exempt(layers) : policy.lower(layers);
    } else {
      policy = policy.with_layers(layers, parse_precision(word));
    }
  });
  return policy;
}

Policy read_policy(const Json& file) {
  Policy policy;
  std::optional<OptLevel> level;
  std::optional<Recipe> recipe;
  const auto read_fused = [&](const Json& value) {
    for (const std::string& layers : as_names(value)) policy = policy.output_fused(layers);
  };
  read_fields(file,
              {{"precision", [&](const Json& value) { policy = policy.with_precision(as_text(value)); }},
               {"opt_level", [&](const Json& value) { level = parse_opt_level(as_text(value)); }},
               {"allow", [&](const Json& value) { policy = with_list(policy, value, true); }},
               {"deny", [&](const Json& value) { policy = with_list(policy, value, false); }},
               {"layers", [&](const Json& value) { policy = with_layer_rules(policy, value); }},
               {"output_fused", read_fused},
               {"emulate", [&](const Json& value) { policy = policy.with_emulation(as_flag(value)); }},
               {"recipe", [&](const Json& value) { recipe = read_recipe(value); }}});
  if (!file.contains("precision"))
    throw InputError("the key 'precision' is missing; give it one of ", join(precision_names()));
  if (recipe && (policy.recipe() != nullptr || policy.uses_tf32()))
    throw InputError("beside the key 'recipe', 'precision' is what the recipe runs over: fp32, bf16 or fp16");
  if (level) policy = with_level_if_narrow(policy, *level);
  return recipe ? policy.with_recipe(*recipe) : policy;
}

Json names_of(const std::vector<const OpDef*>& ops) {
  std::set<std::string> names;
  for (const OpDef* op : ops) names.emplace(op->name());
  return names;
}

}  // namespace

std::string to_json(const Policy& policy, int indent) {
  Json layers = Json::object();
  for (const LayerRule& rule : policy.layer_rules()) {
    layers.erase(rule.pattern);
    layers[rule.pattern] =
        rule.dtype ? precision_name(*rule.dtype) : (rule.lowers ? lower_word : exempt_word);
  }
  Json file{{"precision", policy.uses_tf32() ? policy.precision() : precision_name(policy.dtype())},
            {"opt_level", to_string(policy.level())},
            {"allow", names_of(policy.allowed())},
            {"deny", names_of(policy.denied())},
            {"layers", layers}};
  if (policy.recipe() != nullptr) {
    file["output_fused"] = policy.output_fused_layers();
    file["emulate"] = policy.forces_emulation();
    file["recipe"] = write_recipe(*policy.recipe());
  }
  return file.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Policy parse_policy(std::string_view json) { return read_policy(parse(std::string(json))); }

Policy load_policy(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, most_bytes);
  try {
    return parse_policy(text);
  } catch (const InputError& error) {
    throw InputError("cannot use the policy ", path, ": ", error.what());
  }
}

}  // namespace mantissa::amp
