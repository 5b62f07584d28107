#include <fmt/format.h>

#include <algorithm>

#include "mantissa/train/profile.h"

namespace mantissa::train {
namespace {

/// Differences within this factor count as noise.
constexpr double even_factor = 1.1;

std::string megabytes(int64_t bytes) { return brief(static_cast<double>(bytes) / 1e6); }

std::string label_of(const ProfiledOp& op) {
  return op.layer.empty() ? op.op : concat(op.layer, " (", op.op, ")");
}

struct Totals {
  explicit Totals(const Profile& profile) {
    for (const ProfiledOp& op : profile.ops) {
      own += op.total_ms();
      fp32 += op.fp32_ms;
      casts += op.cast_ms;
      if (op.kernel.empty()) continue;
      products += op.total_ms() - op.cast_ms;
      fp32_products += op.fp32_ms;
      if (op.emulated) emulated += op.fp32_ms;
    }
  }

  double own = 0, fp32 = 0, casts = 0, products = 0, fp32_products = 0, emulated = 0;
};

void add_reasons(const Profile& profile, const Totals& totals, std::vector<std::string>& sentences) {
  if (totals.emulated > totals.fp32_products / 2) {
    sentences.push_back(
        concat("Here the products are emulated: their kernels multiply in a wider format than ",
               profile.precision, ", so they cannot gain."));
  } else if (totals.fp32_products < totals.products * even_factor) {
    sentences.push_back(
        concat("The products take ", brief(totals.products), " ms against ", brief(totals.fp32_products),
               " in fp32: they are too small or too thin to gain. Try a larger batch or wider layers."));
  }
  if (totals.fp32_products < totals.fp32 / 2)
    sentences.push_back(concat("Products, which gain most, are only ",
                               percent(totals.fp32_products / totals.fp32), " of the time in fp32."));
  const auto extra = [](const ProfiledOp& op) { return op.total_ms() - op.fp32_ms; };
  if (const auto worst = std::ranges::max_element(profile.ops, {}, extra); extra(*worst) > totals.own / 20)
    sentences.push_back(concat("The most is lost in ", label_of(*worst), ": ", brief(worst->total_ms()),
                               " ms against ", brief(worst->fp32_ms), "."));
}

}  // namespace

Table profile_table(const Profile& profile) {
  std::vector<ProfiledOp> ops = profile.ops;
  std::ranges::stable_sort(ops, std::greater(), &ProfiledOp::total_ms);
  const auto time = [](double ms) { return fmt::format("{:.3f}", ms); };
  Table rows{{"layer", "op", "format", "kernel", "forward ms", "backward ms", "casts ms", "both in fp32",
              "peak MB"}};
  for (const ProfiledOp& op : ops) {
    rows.push_back({op.layer.empty() ? "-" : op.layer, op.op, op.format,
                    op.kernel + (op.emulated && !op.kernel.empty() ? ", emulated" : ""), time(op.forward_ms),
                    time(op.backward_ms), time(op.cast_ms), time(op.fp32_ms), megabytes(op.peak_bytes)});
  }
  return rows;
}

std::vector<std::string> profile_findings(const Profile& profile) {
  std::vector<std::string> sentences{
      concat("A step takes ", brief(profile.step_ms), " ms while it is timed, of which the update takes ",
             brief(profile.update_ms), ". Tensors peak at ", megabytes(profile.peak_bytes), " MB.")};
  if (std::ranges::none_of(profile.ops,
                           [](const ProfiledOp& op) { return op.format != "fp32" && !op.kernel.empty(); })) {
    sentences.emplace_back("Every product ran in fp32, so there is no mixed precision to judge.");
    return sentences;
  }
  const Totals totals(profile);
  const bool helped = totals.fp32 > totals.own * even_factor;
  const char* verdict =
      totals.own > totals.fp32 * even_factor ? " was slower than fp32" : " was no faster than fp32";
  sentences.push_back(concat(profile.precision, helped ? " was faster than fp32" : verdict,
                             ": forward and backward take ", brief(totals.own), " ms against ",
                             brief(totals.fp32), ". Casts and rounding take ", brief(totals.casts),
                             " ms of that, or ", percent(totals.casts / totals.own), "."));
  if (!helped) add_reasons(profile, totals, sentences);
  sentences.push_back(concat("The tensors kept for backward take ", megabytes(profile.saved_bytes),
                             " MB against ", megabytes(profile.fp32_saved_bytes), " in fp32."));
  return sentences;
}

}  // namespace mantissa::train
