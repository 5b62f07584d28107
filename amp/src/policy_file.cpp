#include <nlohmann/json.hpp>

#include <set>

#include "mantissa/amp/policy.h"
#include "mantissa/core/file.h"

namespace mantissa::amp {
namespace {

// Ordered, as the last matching layer rule wins.
using Json = nlohmann::ordered_json;

constexpr int64_t most_bytes = int64_t{1} << 18;

Json parse(const std::string& text) {
  // The library keeps the last of two equal keys, which would silently drop half of a user's list.
  std::set<std::pair<int, std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > 2) throw InputError("it is nested deeper than a policy can be");
    if (event == Json::parse_event_t::key && !keys.emplace(depth, value.get<std::string>()).second) {
      throw InputError("the key ", in_quotes(value.get<std::string>()), " appears twice");
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("it is not JSON in UTF-8:", message.substr(message.find(' '), 200));
  }
}

std::string as_text(const Json& value) {
  if (!value.is_string())
    throw InputError("expected a string, but found a value of type ", value.type_name());
  return value.get<std::string>();
}

std::vector<std::string> as_names(const Json& value) {
  if (!value.is_array())
    throw InputError("expected a list in [ ], but found a value of type ", value.type_name());
  std::vector<std::string> names;
  for (const Json& name : value) names.push_back(as_text(name));
  return names;
}

class PolicyReader {
 public:
  Policy read(const Json& file) {
    if (!file.is_object()) throw InputError("it must hold one JSON object, in { }");
    for (const auto& [key, value] : file.items()) {
      try {
        read_key(key, value);
      } catch (const InputError& error) {
        throw InputError("at the key ", in_quotes(key), ": ", error.what());
      }
    }
    if (!file.contains("precision"))
      throw InputError("the key 'precision' is missing; give it fp32, tf32, bf16 or fp16");
    return policy_.with_precision(precision_, level_);
  }

 private:
  void read_key(const std::string& key, const Json& value) {
    if (key == "precision") {
      precision_ = as_text(value);
    } else if (key == "opt_level") {
      level_ = parse_opt_level(as_text(value));
    } else if (key == "allow" || key == "deny") {
      for (const std::string& op : as_names(value)) add_to_list(op, key == "allow");
    } else if (key == "layers") {
      if (!value.is_object()) throw InputError(R"(expected paths with precisions, as in {"fc1": "fp32"})");
      for (const auto& [layers, name] : value.items())
        policy_ = policy_.with_layers(layers, parse_precision(as_text(name)));
    } else {
      throw InputError("a policy has only the keys precision, opt_level, allow, deny and layers");
    }
  }

  void add_to_list(const std::string& op, bool allow) {
    const auto& opposite = allow ? policy_.denied() : policy_.allowed();
    if (std::ranges::count(opposite, &find_op(op)) > 0) throw InputError(op, " is both allowed and denied");
    policy_ = allow ? policy_.allow(op) : policy_.deny(op);
  }

  Policy policy_;
  std::string precision_;
  OptLevel level_ = OptLevel::O1;
};

Json names_of(const std::vector<const OpDef*>& ops) {
  std::set<std::string> names;
  for (const OpDef* op : ops) names.emplace(op->name());
  return names;
}

}  // namespace

std::string to_json(const Policy& policy) {
  Json layers = Json::object();
  for (const LayerRule& rule : policy.layer_rules()) {
    layers.erase(rule.pattern);
    layers[rule.pattern] = precision_name(rule.dtype);
  }
  const Json file{{"precision", policy.precision()},
                  {"opt_level", to_string(policy.level())},
                  {"allow", names_of(policy.allowed())},
                  {"deny", names_of(policy.denied())},
                  {"layers", layers}};
  return file.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Policy load_policy(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, most_bytes);
  try {
    return PolicyReader().read(parse(text));
  } catch (const InputError& error) {
    throw InputError("cannot use the policy ", path, ": ", error.what());
  }
}

}  // namespace mantissa::amp
