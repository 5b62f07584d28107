#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "generation/sampling.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/softmax.h"

namespace mantissa::models {
namespace {

constexpr float impossible = -std::numeric_limits<float>::infinity();

struct Beam {
  std::vector<int64_t> tokens;  ///< With the prompt.
  float score = 0;
  int64_t parent = 0;
};

struct Continuation {
  float score;
  int64_t beam, token;
};

/// The next token will be the `added`th after the prompt.
void apply_rules(const GenerationConfig& config, const std::vector<int64_t>& tokens, int64_t added,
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
  if (added <= config.min_new_tokens) {
    for (const int64_t token : config.eos_token_ids) scores[token] = impossible;
  }
  const auto force = [&](std::optional<int64_t> token) {
    if (!token) return;
    std::ranges::fill(scores, impossible);
    scores[*token] = 0;
  };
  if (length == 1) force(config.forced_bos_token_id);
  if (added == config.max_new_tokens) force(config.forced_eos_token_id);
}

/// The search from one prompt.
class Search {
 public:
  Search(const GenerationConfig& config, const Prompt& prompt)
      : config_(config.after_prompt(std::ssize(prompt.tokens))),
        prompt_(prompt),
        limit_(std::min(prompt.limit, config_.max_new_tokens.value_or(prompt.limit))),
        beams_(config.num_beams, {prompt.tokens, impossible}),
        is_done_(limit_ < 1) {
    if (prompt.tokens.empty()) throw InputError("a prompt needs at least one token");
    beams_[0].score = 0;
  }

  bool is_done() const { return is_done_; }
  const std::vector<Beam>& beams() const { return beams_; }

  /// `scores` has a row for each beam.
  void advance(std::span<float> scores) {
    ++added_;
    const size_t vocabulary = scores.size() / beams_.size();
    if (added_ == 1) check_prompt(prompt_.tokens, static_cast<int64_t>(vocabulary));
    for (size_t beam = 0; beam < beams_.size(); ++beam) {
      const std::span<float> row = scores.subspan(beam * vocabulary, vocabulary);
      if (std::ranges::any_of(row, [](float score) { return !(score < -impossible); }))
        throw InputError("the model's output is not finite, from its weights or from too narrow a precision");
      apply_rules(config_, beams_[beam].tokens, added_, row);
    }
    beams_.size() == 1 ? advance_alone(scores) : advance_beams(scores);
  }

  Generated result() const {
    const std::vector<int64_t>& tokens = finished_.empty() ? beams_[0].tokens : finished_[0].tokens;
    const int64_t added = std::ssize(tokens) - std::ssize(prompt_.tokens);
    const bool has_end = added > 0 && is_end(tokens.back());
    const bool was_forced = config_.forced_eos_token_id && added == config_.max_new_tokens;
    Generated result{{tokens.end() - added, tokens.end() - (has_end ? 1 : 0)}, !has_end || was_forced};
    if (beams_.size() > 1 && prompt_.on_token) std::ranges::for_each(result.tokens, prompt_.on_token);
    return result;
  }

 private:
  bool is_end(int64_t token) const { return std::ranges::count(config_.eos_token_ids, token) > 0; }

  void advance_alone(std::span<const float> scores) {
    const auto best = std::ranges::max_element(scores);
    is_done_ = *best == impossible;
    if (is_done_) return;
    const int64_t token = config_.do_sample ? sample(config_, scores) : best - scores.begin();
    beams_[0].tokens.push_back(token);
    is_done_ = is_end(token) || added_ == limit_;
    if (!is_end(token) && prompt_.on_token) prompt_.on_token(token);
  }

  void advance_beams(std::span<const float> scores) {
    std::vector<Beam> next;
    size_t rank = 0;
    for (const auto& [score, parent, token] : best_continuations(scores)) {
      Beam beam{beams_[parent].tokens, score, parent};
      beam.tokens.push_back(token);
      const bool is_among_best = rank++ < beams_.size();
      if (!is_end(token) && added_ < limit_) {
        if (next.size() < beams_.size()) next.push_back(std::move(beam));
      } else if (is_among_best) {
        beam.score = per_length(score, added_);
        finished_.push_back(std::move(beam));
      }
    }
    std::ranges::stable_sort(finished_, std::greater(), &Beam::score);
    finished_.resize(std::min(finished_.size(), beams_.size()));
    is_done_ = next.empty() || (finished_.size() == beams_.size() && !may_improve(next[0].score));
    if (is_done_) return;
    next.resize(beams_.size(), {next[0].tokens, impossible, next[0].parent});
    beams_ = std::move(next);
  }

  /// So many that enough continue even if each beam's best are the end tokens.
  std::vector<Continuation> best_continuations(std::span<const float> scores) const {
    const size_t vocabulary = scores.size() / beams_.size();
    const size_t wanted = (1 + config_.eos_token_ids.size()) * beams_.size();
    std::vector<Continuation> best;
    float least = impossible;
    for (size_t beam = 0; beam < beams_.size(); ++beam) {
      for (size_t token = 0; token < vocabulary; ++token) {
        const float score = beams_[beam].score + scores[beam * vocabulary + token];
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

  bool may_improve(float best_score) const {
    if (config_.early_stopping == EarlyStopping::at_once) return false;
    const bool gains_from_length =
        config_.early_stopping == EarlyStopping::when_unable_to_improve && config_.length_penalty > 0;
    return per_length(best_score, gains_from_length ? limit_ : added_) > finished_.back().score;
  }

  GenerationConfig config_;
  const Prompt& prompt_;
  int64_t limit_, added_ = 0;
  std::vector<Beam> beams_, finished_;
  bool is_done_;
};

}  // namespace

void check_prompt(std::span<const int64_t> tokens, int64_t vocabulary_size) {
  for (const int64_t token : tokens) {
    if (token < 0 || token >= vocabulary_size)
      throw InputError("a prompt has the token ", token, ", but the model has only ", vocabulary_size);
  }
}

Tensor last_tokens(const Sequences& sequences, int64_t count) {
  std::vector<int64_t> tokens;
  for (const std::span<const int64_t> sequence : sequences)
    tokens.insert(tokens.end(), sequence.end() - count, sequence.end());
  return Tensor::from(tokens, {std::ssize(sequences), count});
}

std::vector<Generated> search(const GenerationConfig& config, const std::vector<Prompt>& prompts,
                              const NextLogits& next_logits) {
  std::vector<Search> searches;
  searches.reserve(prompts.size());
  for (const Prompt& prompt : prompts) searches.emplace_back(config, prompt);
  while (!std::ranges::all_of(searches, &Search::is_done)) {
    Sequences sequences;
    std::vector<int64_t> parents;
    for (const Search& one : searches) {
      const int64_t first = std::ssize(sequences);
      for (const Beam& beam : one.beams()) {
        sequences.emplace_back(beam.tokens);
        parents.push_back(first + beam.parent);
      }
    }
    const Tensor logits = ops::cast(next_logits(sequences, parents), DType::f32);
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
