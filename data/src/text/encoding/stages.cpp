#include "text/encoding/stages.h"

namespace mantissa::data {
namespace {

class Collecting final : public Stage {
 public:
  explicit Collecting(std::string& collected) : collected_(collected) {}

  void add(std::string_view text, bool /*ends*/) override { collected_ += text; }

 private:
  std::string& collected_;
};

class Prefixing final : public Stage {
 public:
  Prefixing(const PrefixRule& rule, Stage& next, const Encoding& encoding)
      : rule_(rule), next_(next), encoding_(encoding) {}

  void add(std::string_view text, bool ends) override {
    if (!is_inside_segment_ && !text.empty()) {
      const bool starts_text = !has_seen_text_ && !encoding_.has_added_token;
      if ((starts_text || !rule_.only_at_text_start) &&
          !(rule_.skips_if_present && text.starts_with(rule_.prefix)))
        next_.add(rule_.prefix, false);
      is_inside_segment_ = has_seen_text_ = true;
    }
    if (ends) is_inside_segment_ = false;
    next_.add(text, ends);
  }

 private:
  const PrefixRule& rule_;
  Stage& next_;
  const Encoding& encoding_;
  bool is_inside_segment_ = false, has_seen_text_ = false;
};

class Mapping final : public HoldingStage {
 public:
  Mapping(const std::function<std::string(const std::string&)>& change, Stage& next)
      : HoldingStage(0), change_(change), next_(next) {}

 private:
  size_t take(std::string_view text, size_t /*from*/, bool ends) override {
    size_t cut = text.size();
    while (!ends && cut > 0 && static_cast<unsigned char>(text[--cut]) >= 0x80) {
    }
    next_.add(change_(std::string(text.substr(0, cut))), ends);
    return cut;
  }

  const std::function<std::string(const std::string&)>& change_;
  Stage& next_;
};

}  // namespace

Chain::Chain(const std::vector<Step>& steps, std::unique_ptr<Stage> last, Encoding& encoding) {
  stages_.push_back(std::move(last));
  for (size_t i = steps.size(); i-- > 0;) stages_.push_back(steps[i](*stages_.back(), encoding));
}

std::string after_steps(const std::vector<Step>& steps, std::string_view text) {
  std::string result;
  Encoding encoding;
  Chain(steps, std::make_unique<Collecting>(result), encoding).add(text, true);
  return result;
}

void HoldingStage::add(std::string_view text, bool ends) {
  if (!held_.empty()) {
    text = held_ += text;
    if (!ends && held_.size() < retry_at_) return;
  }
  const size_t done = take(text, from_, ends);
  if (ends) {
    held_.clear();
    from_ = 0;
    return;
  }
  const size_t first_kept = character_start(text, done - std::min(done, context_bytes_));
  from_ = done - first_kept;
  // Waiting for twice as much keeps the time linear, however long the undecided part grows.
  retry_at_ = from_ + 2 * (text.size() - done);
  held_ = std::string(text.substr(first_kept));
}

Step prefix_step(const PrefixRule& rule) {
  return
      [rule](Stage& next, Encoding& encoding) { return std::make_unique<Prefixing>(rule, next, encoding); };
}

Step mapping_step(const std::function<std::string(const std::string&)>& change) {
  return [change](Stage& next, Encoding&) { return std::make_unique<Mapping>(change, next); };
}

}  // namespace mantissa::data
