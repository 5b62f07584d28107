#pragma once

#include "unicode.h"

#include "mantissa/data/tokenizer.h"

// A text passes through a chain of stages, which find added tokens, normalise, split, and at last merge. Each
// stage passes on only what no later text could change, and holds back the rest. So the tokens do not depend
// on the pieces in which the text arrives.

namespace mantissa::data {

class Stage {
 public:
  virtual ~Stage() = default;

  /// More whole characters of a segment, which is a stretch of text that the earlier stages have not split.
  /// Once it `ends`, nothing is held back. An empty segment gives nothing.
  virtual void add(std::string_view text, bool ends) = 0;
};

/// What the stages of one text share.
struct Encoding {
  Tokens tokens;
  bool has_added_token = false;
};

/// Makes a stage afresh for each text.
using Step = std::function<std::unique_ptr<Stage>(Stage& next, Encoding& encoding)>;

class Chain {
 public:
  Chain(const std::vector<Step>& steps, std::unique_ptr<Stage> last, Encoding& encoding);

  void add(std::string_view text, bool ends) { stages_.back()->add(text, ends); }

 private:
  std::vector<std::unique_ptr<Stage>> stages_;  ///< The last stage first.
};

/// What `steps` make of a text, if they only change it.
std::string after_steps(const std::vector<Step>& steps, std::string_view text);

/// A stage that may need to see further before it can decide.
class HoldingStage : public Stage {
 public:
  void add(std::string_view text, bool ends) final;

 protected:
  /// take() also gets up to `context_bytes` of what it has already passed on.
  explicit HoldingStage(size_t context_bytes) : context_bytes_(context_bytes) {}

  /// Passes on what it can of `text` after `from`, and gives the place that it got to.
  virtual size_t take(std::string_view text, size_t from, bool ends) = 0;

 private:
  size_t context_bytes_;
  std::string held_;
  size_t from_ = 0, retry_at_ = 0;
};

struct PrefixRule {
  std::string prefix;
  bool skips_if_present = false;
  bool only_at_text_start = false;  ///< Otherwise each segment gets it.
};

Step prefix_step(const PrefixRule& rule);
/// `change` must give the same for a text that is cut before an ASCII character, as Unicode's normal forms
/// do.
Step mapping_step(const std::function<std::string(const std::string&)>& change);

}  // namespace mantissa::data
