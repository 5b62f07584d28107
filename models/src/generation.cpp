#include "mantissa/models/generation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/softmax.h"

namespace mantissa::models {
namespace {

constexpr float impossible = -std::numeric_limits<float>::infinity();

struct Beam {
  std::vector<int64_t> tokens;  ///< From the start token on.
  float score = 0;
  int64_t parent = 0;
};

struct Continuation {
  float score;
  int64_t beam, token;
};

void apply_rules(const GenerationConfig& config, const std::vector<int64_t>& tokens,
                 std::span<float> scores) {
  if (config.repetition_penalty != 1) {
    const auto penalty = static_cast<float>(config.repetition_penalty);
    for (const int64_t token : std::set(tokens.begin(), tokens.end()))
      scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
  }
  const int64_t length = std::ssize(tokens), ngram = config.no_repeat_ngram_size;
  for (int64_t start = 0; ngram > 0 && start + ngram <= length; ++start) {
    if (std::equal(tokens.end() - (ngram - 1), tokens.end(), tokens.begin() + start))
      scores[tokens[start + ngram - 1]] = impossible;
  }
  if (length <= config.min_new_tokens) scores[config.eos_token_id.value()] = impossible;
  const auto force = [&](std::optional<int64_t> token) {
    if (!token) return;
    std::ranges::fill(scores, impossible);
    scores[*token] = 0;
  };
  if (length == 1) force(config.forced_bos_token_id);
  if (length == config.max_new_tokens) force(config.forced_eos_token_id);
}

/// The search for one source.
class Search {
 public:
  Search(const GenerationConfig& config, int64_t limit)
      : config_(config),
        limit_(limit),
        beams_(config.num_beams, {{config.decoder_start_token_id.value()}, impossible}),
        is_done_(limit < 1) {
    beams_[0].score = 0;
  }

  bool is_done() const { return is_done_; }
  const std::vector<Beam>& beams() const { return beams_; }

  /// `scores` has a row for each beam.
  void advance(std::span<float> scores) {
    const int64_t length = std::ssize(beams_[0].tokens);
    std::vector<Beam> next;
    size_t rank = 0;
    for (const auto& [score, parent, token] : best_continuations(scores)) {
      Beam beam{beams_[parent].tokens, score, parent};
      beam.tokens.push_back(token);
      const bool is_among_best = rank++ < beams_.size();
      if (token != config_.eos_token_id && length < limit_) {
        if (next.size() < beams_.size()) next.push_back(std::move(beam));
      } else if (is_among_best) {
        beam.score = per_length(score, length);
        finished_.push_back(std::move(beam));
      }
    }
    std::ranges::stable_sort(finished_, std::greater(), &Beam::score);
    finished_.resize(std::min(finished_.size(), beams_.size()));
    is_done_ = next.empty() || (finished_.size() == beams_.size() && !may_improve(next[0].score, length));
    if (is_done_) return;
    next.resize(beams_.size(), {next[0].tokens, impossible, next[0].parent});
    beams_ = std::move(next);
  }

  Generated result() const {
    const std::vector<int64_t>& tokens = finished_.empty() ? beams_[0].tokens : finished_[0].tokens;
    const bool has_end = tokens.size() > 1 && tokens.back() == config_.eos_token_id;
    const bool was_forced = config_.forced_eos_token_id && std::ssize(tokens) - 1 == config_.max_new_tokens;
    return {{tokens.begin() + 1, tokens.end() - (has_end ? 1 : 0)}, !has_end || was_forced};
  }

 private:
  /// Twice as many as there are beams, so that enough continue even if each beam's best is the end token.
  std::vector<Continuation> best_continuations(std::span<float> scores) const {
    const size_t vocabulary = scores.size() / beams_.size(), wanted = 2 * beams_.size();
    std::vector<Continuation> best;
    float least = impossible;
    for (size_t beam = 0; beam < beams_.size(); ++beam) {
      const std::span<float> row = scores.subspan(beam * vocabulary, vocabulary);
      if (std::ranges::any_of(row, [](float score) { return !(score < -impossible); }))
        throw InputError("the model's output is not finite, from its weights or from too narrow a precision");
      apply_rules(config_, beams_[beam].tokens, row);
      // With one beam, adding its score would change no ranking, but could round two scores into a tie.
      const float so_far = beams_.size() > 1 ? beams_[beam].score : 0;
      for (size_t token = 0; token < vocabulary; ++token) {
        const float score = so_far + row[token];
        if (score <= least) continue;
        best.insert(std::ranges::upper_bound(best, score, std::greater(), &Continuation::score),
                    {score, static_cast<int64_t>(beam), static_cast<int64_t>(token)});
        if (best.size() > wanted) best.pop_back();
        if (best.size() == wanted) least = best.back().score;
      }
    }
    return best;
  }

  float per_length(float score, int64_t length) const {
    return score / static_cast<float>(std::pow(length, config_.length_penalty));
  }

  bool may_improve(float best_score, int64_t length) const {
    if (beams_.size() == 1 || config_.early_stopping == EarlyStopping::at_once) return false;
    const bool gains_from_length =
        config_.early_stopping == EarlyStopping::when_unable_to_improve && config_.length_penalty > 0;
    return per_length(best_score, gains_from_length ? limit_ : length) > finished_.back().score;
  }

  const GenerationConfig& config_;
  int64_t limit_;
  std::vector<Beam> beams_, finished_;
  bool is_done_;
};

}  // namespace

std::vector<Generated> search(const GenerationConfig& config, std::span<const int64_t> limits,
                              const NextLogits& next_logits) {
  std::vector<Search> searches;
  for (const int64_t limit : limits)
    searches.emplace_back(config, std::min(limit, config.max_new_tokens.value_or(limit)));
  while (!std::ranges::all_of(searches, &Search::is_done)) {
    std::vector<int64_t> tokens, parents;
    for (const Search& one : searches) {
      const int64_t first = std::ssize(tokens);
      for (const Beam& beam : one.beams()) {
        tokens.push_back(beam.tokens.back());
        parents.push_back(first + beam.parent);
      }
    }
    const Tensor logits = ops::cast(next_logits(tokens, parents), DType::f32);
    Tensor scores = ops::contiguous(
        (config.num_beams > 1 ? ops::softmax(ops::SoftmaxKind::log_probabilities, logits, 1) : logits)
            .detach_to(Device::cpu));
    const int64_t share = scores.numel() / std::ssize(searches);
    for (int64_t i = 0; i < std::ssize(searches); ++i) {
      if (!searches[i].is_done())
        searches[i].advance(std::span(scores.mutable_data<float>() + i * share, share));
    }
  }
  std::vector<Generated> results(searches.size());
  std::ranges::transform(searches, results.begin(), &Search::result);
  return results;
}

}  // namespace mantissa::models
