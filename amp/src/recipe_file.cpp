#include <algorithm>

#include "json_fields.h"
#include "presets.h"

#include "mantissa/amp/policy.h"

namespace mantissa::amp {
namespace {

struct ProductKeys {
  const char* name;
  std::array<const char*, 3> sites;
};

/// In the order of Site.
constexpr std::array<ProductKeys, 3> product_keys{{{"forward", {"input", "weight", "output"}},
                                                   {"input_gradient", {"grad", "weight", "result"}},
                                                   {"weight_gradient", {"grad", "input", "result"}}}};
constexpr Names<bool, 2> master_roundings{"rounding of master weights", {"nearest-even", "stochastic"}};

std::optional<Quantizer> read_quantizer(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_string()) return Quantizer{NumberFormat::parse(as_text(json))};
  Quantizer q;
  const auto read_block = [&](const Json& sides) {
    if (!sides.is_array() || sides.size() != 2) throw InputError("expected rows and a length, as in [1, 32]");
    q.block_rows = as_count(sides[0]);
    q.block_length = as_count(sides[1]);
  };
  read_fields(json,
              {{"format", [&](const Json& value) { q.format = NumberFormat::parse(as_text(value)); }},
               {"rounding", [&](const Json& value) { q.rounding = rounding_names.parse(as_text(value)); }},
               {"saturate", [&](const Json& value) { q.saturate = as_flag(value); }},
               {"scale", [&](const Json& value) { q.scaling = scaling_names.parse(as_text(value)); }},
               {"block", read_block},
               {"scale_format",
                [&](const Json& value) { q.scale_format = scale_format_names.parse(as_text(value)); }},
               {"history", [&](const Json& value) { q.history = as_count(value); }},
               {"margin", [&](const Json& value) { q.margin = as_count(value); }}});
  if (!json.contains("format")) throw InputError("the key 'format' is missing");
  if (json.contains("block") && q.scaling != Scaling::block)
    throw InputError(R"(the key 'block' needs "scale": "block")");
  q.check();
  return q;
}

Json write_quantizer(const std::optional<Quantizer>& q) {
  if (!q) return nullptr;
  Json json{{"format", to_string(q->format)},
            {"rounding", rounding_names[q->rounding]},
            {"saturate", q->saturate},
            {"scale", scaling_names[q->scaling]}};
  if (q->scaling == Scaling::block) json["block"] = {q->block_rows, q->block_length};
  if (q->scaling != Scaling::none) json["scale_format"] = scale_format_names[q->scale_format];
  if (q->history > 0) json["history"] = q->history;
  if (q->history > 0 || q->margin > 0) json["margin"] = q->margin;
  return json;
}

}  // namespace

Recipe read_recipe(const Json& object) {
  Recipe recipe;
  std::vector<Field> fields;
  auto* site = recipe.products.sites.begin();
  for (const ProductKeys& product : product_keys) {
    std::vector<Field> sites;
    for (const char* key : product.sites)
      sites.push_back({key, [quantizer = site++](const Json& value) { *quantizer = read_quantizer(value); }});
    fields.push_back({product.name, [sites](const Json& value) { read_fields(value, sites); }});
  }
  fields.insert(
      fields.end(),
      {{"hadamard", [&](const Json& value) { recipe.products.hadamard = as_flag(value); }},
       {"attention", [&](const Json& value) { recipe.attention = as_flag(value); }},
       {"other_ops", [&](const Json& value) { recipe.other_ops = as_names(value); }},
       {"master", [&](const Json& value) { recipe.master_dtype = parse_precision(as_text(value)); }},
       {"master_rounding",
        [&](const Json& value) { recipe.stochastic_master = master_roundings.parse(as_text(value)); }}});
  read_fields(object, fields);
  // A file that spells out one of Intel's recipes means it whole, even without this key.
  if (!object.contains("attention")) {
    recipe.attention = std::ranges::any_of(presets(), [&](const Preset& preset) {
      return preset.recipe.attention && preset.recipe.other_ops == recipe.other_ops;
    });
  }
  recipe.check();
  return recipe;
}

Json write_recipe(const Recipe& recipe) {
  Json json;
  const auto* site = recipe.products.sites.begin();
  for (const ProductKeys& product : product_keys) {
    for (const char* key : product.sites) json[product.name][key] = write_quantizer(*site++);
  }
  json["hadamard"] = recipe.products.hadamard;
  json["attention"] = recipe.attention;
  json["other_ops"] = recipe.other_ops;
  json["master"] = precision_name(recipe.master_dtype);
  json["master_rounding"] = master_roundings[recipe.stochastic_master];
  return json;
}

}  // namespace mantissa::amp
