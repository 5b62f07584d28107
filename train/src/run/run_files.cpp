#include "run/run_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace mantissa::train {
namespace {

/// Single precision prints shorter and faster.
std::string json_number(std::optional<double> value) {
  return value && std::isfinite(static_cast<float>(*value)) ? concat(static_cast<float>(*value)) : "null";
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void append_tensor(std::string& line, const amp::TensorStatistics& tensor) {
  const int first = tensor.histogram.empty() ? 0 : tensor.histogram.begin()->first;
  std::vector<int64_t> millionths;
  for (const auto& [exponent, share] : tensor.histogram) {
    millionths.resize(exponent - first + 1);
    millionths.back() = std::llround(1e6 * share);
  }
  const NumberFormat& format = tensor.format;
  fmt::format_to(
      std::back_inserter(line),
      R"({{"format":"{}","range":[{},{},{}],"amax":{},"zero":{},"flushed":{},"subnormal":{},"saturated":{},)"
      R"("snr_db":{},"first_exponent":{},"histogram":[{}]}})",
      tensor.name, std::ilogb(format.smallest()), std::ilogb(format.smallest_normal()),
      std::ilogb(format.largest()), json_number(tensor.amax), json_number(tensor.zero),
      json_number(tensor.flushed), json_number(tensor.subnormal), json_number(tensor.saturated),
      json_number(tensor.snr_db), first, fmt::join(millionths, ","));
}

}  // namespace

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// It writes the text directly, as building a JSON tree would take longer than a small model's step.
std::string statistics_line(int64_t step, const amp::Statistics& statistics) {
  Json findings = Json::array();
  for (const amp::Finding& finding : amp::findings(statistics)) {
    findings.push_back({{"kind", amp::finding_kind_names[finding.kind]},
                        {"layer", finding.layer},
                        {"role", amp::tensor_role_names[finding.role]},
                        {"text", finding.text}});
  }
  double largest_output = 0;
  for (const amp::LayerStatistics& layer : statistics.layers) {
    if (const auto output = layer.tensors.find(amp::TensorRole::output); output != layer.tensors.end())
      largest_output = std::max(largest_output, output->second.amax);
  }
  std::string line = to_text({{"step", step},
                              {"loss_scale", statistics.loss_scale},
                              {"skipped", statistics.was_skipped},
                              {"sees_all_losses", statistics.sees_all_losses},
                              {"largest_output", largest_output},
                              {"findings", findings}},
                             -1);
  line.replace(line.size() - 2, 2, layers_key);
  for (const amp::LayerStatistics& layer : statistics.layers) {
    line += concat(line.back() == '[' ? "" : ",", R"({"layer":)", json_string(layer.layer), R"(,"op":)",
                   json_string(layer.op));
    for (const auto& [role, tensor] : layer.tensors) {
      line += concat(",\"", amp::tensor_role_names[role], "\":");
      append_tensor(line, tensor);
    }
    if (const auto& updates = layer.updates) {
      line += concat(R"(,"updates":{"stored_format":")", updates->stored_format, R"(","rounded_away":)",
                     json_number(updates->rounded_away), R"(,"rounded_away_without_master":)",
                     json_number(updates->rounded_away_without_master), "}");
    }
    line += '}';
  }
  return line + "]}\n";
}

Json json_of(const Diagnosis& diagnosis) {
  Json json{{"text", to_string(diagnosis)}, {"remedies", Json::array()}};
  for (const Remedy& remedy : diagnosis.remedies) json["remedies"].push_back(remedy.text);
  if (const auto& fault = diagnosis.fault) {
    json.update({{"layer", fault->layer ? Json(*fault->layer) : Json()},
                 {"op", fault->op},
                 {"pass", amp::pass_names[fault->pass]},
                 {"cause", amp::fault_cause_names[fault->cause]},
                 {"tensor", fault->tensor},
                 {"format", fault->format},
                 {"largest_input", fault->largest_input}});
  }
  return json;
}

Json json_of(const Profile& profile) {
  Json ops = Json::array();
  for (const ProfiledOp& op : profile.ops) {
    ops.push_back({{"layer", op.layer},
                   {"op", op.op},
                   {"format", op.format},
                   {"kernel", op.kernel},
                   {"emulated", op.emulated},
                   {"forward_ms", op.forward_ms},
                   {"backward_ms", op.backward_ms},
                   {"cast_ms", op.cast_ms},
                   {"fp32_ms", op.fp32_ms},
                   {"peak_bytes", op.peak_bytes}});
  }
  return {{"findings", profile_findings(profile)},
          {"precision", profile.precision},
          {"steps", profile.steps},
          {"step_ms", profile.step_ms},
          {"update_ms", profile.update_ms},
          {"peak_bytes", profile.peak_bytes},
          {"saved_bytes", profile.saved_bytes},
          {"fp32_saved_bytes", profile.fp32_saved_bytes},
          {"ops", ops},
          {"table", profile_table(profile)}};
}

}  // namespace mantissa::train
