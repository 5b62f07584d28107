#include "report.h"

#include <fmt/core.h>

#include <algorithm>

namespace mantissa::train {
namespace {

constexpr std::string_view head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>mantissa run</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
.charts { display: grid; gap: 1.5rem; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)) }
figure { margin: 0 }
figcaption, th { font-weight: 600; text-align: left; vertical-align: top; padding-right: 1.5rem }
td { overflow-wrap: anywhere }
text { fill: currentColor; font-size: 12px }
.axes { fill: none; stroke: #888 }
.curve { fill: none; stroke: #2a7ade; stroke-width: 2; stroke-linejoin: round }
circle { fill: #2a7ade }
</style>
<h1>mantissa run</h1>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return html;
}

std::string row(std::string_view name, std::string_view value) {
  return fmt::format("<tr><th>{}<td>{}\n", escaped(name), escaped(value));
}

/// The vertical axis starts at zero, or lower if a value does.
std::string chart(std::string_view name, const std::vector<CurvePoint>& points) {
  constexpr double left = 64, top = 10, width = 226, height = 150;
  constexpr size_t most_points = 1000;
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &CurvePoint::value);
  const double low = std::min(lowest.value, 0.0);
  const double high = highest.value > low ? highest.value : low + 1;
  const double last_step = std::max(points.back().step, 1.0);
  const auto x = [&](const CurvePoint& point) { return left + width * point.step / last_step; };
  const auto y = [&](const CurvePoint& point) { return top + height * (high - point.value) / (high - low); };

  std::string line;
  for (size_t i = 0; i < points.size(); i += 1 + points.size() / most_points)
    line += fmt::format("{:.1f},{:.1f} ", x(points[i]), y(points[i]));
  const std::string end = fmt::format(R"(cx="{:.1f}" cy="{:.1f}")", x(points.back()), y(points.back()));
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 300 185" role="img" aria-label="{0} by step">
<path class="axes" d="M{1} {2}v{3}h{4}"/><polyline class="curve" points="{5}"/><circle r="3" {6}/>
<g text-anchor="end"><text x="58" y="16">{7:.4g}</text><text x="58" y="162">{8:.4g}</text><text x="290" y="178">step {9:.0f}</text></g>
</svg></figure>
)",
      escaped(name), left, top, height, width, line, end, high, low, points.back().step);
}

}  // namespace

std::string render_report(const RunSummary& summary, const Settings& settings, const amp::Policy& policy,
                          const Curves& curves) {
  std::string page = concat(head, "<table>\n");
  for (const auto& [name, value] : summary.metrics) page += row(name, fmt::format("{:.4f}", value));
  page += row("steps", fmt::format("{}, of which {} were skipped", summary.progress.steps,
                                   summary.progress.skipped_steps));
  page += row("seconds", fmt::format("{:.1f}", summary.progress.seconds));

  page += "</table>\n<h2>Curves</h2>\n<div class=\"charts\">\n";
  for (const auto& [name, points] : curves) {
    if (name != "step" && name != "epoch") page += chart(name, points);
  }
  page += "</div>\n<h2>Settings</h2>\n<table>\n" + row("policy", amp::to_json(policy));
  for (const auto& [name, value] : settings) page += row(name, value);
  return page + "</table>\n</html>\n";
}

}  // namespace mantissa::train
