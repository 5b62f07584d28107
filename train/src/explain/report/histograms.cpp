#include <fmt/format.h>

#include <algorithm>

#include "explain/report/html.h"

namespace mantissa::train {
namespace {

constexpr double strip_width = 160, strip_height = 44;

/// The bars of one tensor over the bands of its format, along an axis of powers of two.
class Histogram {
 public:
  explicit Histogram(const Json& tensor)
      : shares_(tensor.at("histogram").get<std::vector<double>>()),
        first_(exponent(tensor.at("first_exponent"))),
        smallest_(exponent(tensor.at("range").at(0))),
        normal_(exponent(tensor.at("range").at(1))),
        beyond_(exponent(tensor.at("range").at(2)) + 1) {
    shares_.resize(std::min<size_t>(shares_.size(), 256));
    // All of fp32's or bf16's range would leave the bars too thin to see.
    const bool shows_range = beyond_ - smallest_ < 100 || shares_.empty();
    low_ = std::min(first_, shows_range ? smallest_ : first_) - 3;
    high_ = std::max(first_ + static_cast<int>(shares_.size()), shows_range ? beyond_ : first_) + 3;
  }

  std::string svg(const std::string& label) const {
    std::string marks = band("lost", low_, smallest_) + band("coarse", smallest_, normal_) +
                        band("fine", normal_, beyond_) + band("lost", beyond_, high_);
    std::array<std::string, 2> bars;
    const double tallest = shares_.empty() ? 1 : std::max(std::ranges::max(shares_), 1.0);
    for (int i = 0; i < std::ssize(shares_); ++i) {
      if (shares_[i] <= 0) continue;
      const int place = first_ + i;
      bars.at(place < smallest_ - 1 || place >= beyond_ ? 1 : 0) +=
          fmt::format("M{:.1f} {}v-{:.1f}H{:.1f}V{}z", x(place), strip_height,
                      std::max(1.0, (strip_height - 4) * shares_[i] / tallest), x(place + 1), strip_height);
    }
    marks += fmt::format(R"(<path class="bars" d="{}"/><path class="outside" d="{}"/>)", bars[0], bars[1]);
    const bool has_ends = low_ < smallest_ && beyond_ < high_ && x(beyond_) - x(smallest_) > 24;
    for (const int place : {has_ends ? smallest_ : low_ + 3, has_ends ? beyond_ : high_ - 3}) {
      marks += fmt::format(
          R"(<text class="middle" x="{:.1f}" y="57">2<tspan dy="-4" font-size="8">{}</tspan></text>)",
          std::clamp(x(place), 12.0, strip_width - 10), place);
    }
    return fmt::format(R"(<svg viewBox="0 0 {} 60" role="img" aria-label="{}">{}</svg>)", strip_width,
                       escaped(label), marks);
  }

 private:
  static int exponent(const Json& value) {
    return static_cast<int>(std::clamp(value.get<double>(), -200.0, 200.0));
  }

  double x(int place) const { return strip_width * (std::clamp(place, low_, high_) - low_) / (high_ - low_); }

  std::string band(const char* kind, int from, int to) const {
    return x(to) > x(from) ? fmt::format(R"(<rect class="{}" x="{:.1f}" width="{:.1f}" height="{}"/>)", kind,
                                         x(from), x(to) - x(from), strip_height)
                           : "";
  }

  std::vector<double> shares_;
  int first_, smallest_, normal_, beyond_, low_ = 0, high_ = 0;
};

std::string describe_tensor(const Json& tensor) {
  std::vector<std::string> facts{tensor.at("amax").is_number() ? "amax " + brief(tensor["amax"])
                                                               : "not finite"};
  if (tensor.at("snr_db").is_number())
    facts.push_back(fmt::format("{:.0f}&nbsp;dB", tensor["snr_db"].get<double>()));
  for (const char* share : {"flushed", "subnormal", "saturated"}) {
    if (tensor.at(share) > (share == std::string("saturated") ? 0 : 0.001))
      facts.push_back(concat(percent(tensor[share]), "&nbsp;", share));
  }
  return join(facts);
}

std::string describe_updates(const Json& layer) {
  if (!layer.contains("updates")) return "";
  const Json& updates = layer["updates"];
  const Json& without = updates.at("rounded_away_without_master");
  return concat(percent(updates.at("rounded_away")), " of its updates round away",
                without.is_number() ? concat("; ", percent(without), " would without its fp32 master") : "");
}

}  // namespace

std::string histogram_charts(const Json& statistics) {
  constexpr size_t most_open = 12;
  std::string html;
  for (const Json& layer : statistics.at("layers")) {
    html +=
        fmt::format("<details{}><summary><b>{}</b> {} <small>{}</small></summary><div class=\"strips\">\n",
                    statistics["layers"].size() <= most_open ? " open" : "",
                    escaped(layer.at("layer").get<std::string>()), escaped(layer.at("op").get<std::string>()),
                    describe_updates(layer));
    for (const char* role :
         {"input", "weight", "output", "input_gradient", "weight_gradient", "output_gradient"}) {
      if (!layer.contains(role)) {
        html += "<div></div>";
        continue;
      }
      const Json& tensor = layer[role];
      html +=
          fmt::format("<figure><figcaption>{} <small>{}</small></figcaption>{}<small>{}</small></figure>\n",
                      in_words(role), escaped(tensor.at("format").get<std::string>()),
                      Histogram(tensor).svg("magnitudes of the " + in_words(role)), describe_tensor(tensor));
    }
    html += "</div></details>\n";
  }
  return html;
}

}  // namespace mantissa::train
