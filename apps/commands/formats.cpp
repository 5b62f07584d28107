#include "commands/formats.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "common/terminal.h"

namespace mantissa::apps {
namespace {

std::string ranges_table(const std::vector<NumberFormat>& formats) {
  constexpr std::array specials{"Inf, NaN", "NaN", "NaN in place of -0", "none"};
  const auto as_power = [](double value) { return fmt::format("2^{}", std::ilogb(value)); };
  std::vector<std::vector<std::string>> rows{
      {"format", "bits", "bias", "largest", "smallest normal", "smallest subnormal", "special values"}};
  for (const NumberFormat& format : formats) {
    const bool has_subnormals = format.smallest() < format.smallest_normal();
    rows.push_back({to_string(format), std::to_string(format.bits()), std::to_string(format.bias),
                    fmt::format("{:.8g}", format.largest()), as_power(format.smallest_normal()),
                    has_subnormals ? as_power(format.smallest()) : "none",
                    specials.at(static_cast<size_t>(format.specials))});
  }
  return aligned_table(rows);
}

}  // namespace

void list_formats() {
  std::vector<NumberFormat> formats;
  for (const std::string& name : NumberFormat::preset_names()) formats.push_back(NumberFormat::parse(name));
  print_line(ranges_table(formats));
}

void list_values(const NumberFormat& format) {
  constexpr int most_bits = 10;
  print_line(ranges_table({format}) + "\n");
  if (format.bits() > most_bits)
    return print_line(fmt::format("Values are listed for formats of up to {} bits.", most_bits));
  std::vector<std::vector<std::string>> rows{{"code", "value"}};
  for (uint32_t code = 0; code < 1U << (format.exponent_bits + format.mantissa_bits); ++code)
    rows.push_back({fmt::format("{:#04x}", code), fmt::format("{}", format.decode(code))});
  print_line(aligned_table(rows));
}

}  // namespace mantissa::apps
