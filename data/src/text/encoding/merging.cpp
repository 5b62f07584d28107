#include "text/encoding/merging.h"

#include <algorithm>
#include <cstdio>
#include <queue>
#include <utility>

#include "text/unknown_character.h"

namespace mantissa::data {
namespace {

struct MergedToken {
  Symbol id;
  uint32_t symbols;  ///< How many it was made from.

  bool operator==(const MergedToken&) const = default;
};

/// Always makes the earliest-learnt merge that it can, and of equal ones the leftmost.
std::vector<MergedToken> merge_at_once(const Merges& merges, std::u32string_view run) {
  const auto size = static_cast<uint32_t>(run.size());
  // A token sits at the place of its first symbol, and its other places have no symbols.
  std::vector<MergedToken> tokens(size);
  std::vector<uint32_t> previous(size);
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> ranks_and_places;
  const auto merge_at = [&](uint32_t place) {
    const uint32_t next = place + tokens[place].symbols;
    return next == place || next == size ? nullptr : merges.find(tokens[place].id, tokens[next].id);
  };
  const auto offer = [&](uint32_t place) {
    if (const auto* merge = merge_at(place)) ranks_and_places.push(uint64_t{merge->rank} << 32 | place);
  };
  for (uint32_t place = size; place-- > 0;) {
    tokens[place] = {run[place], 1};
    previous[place] = place - 1;
    offer(place);
  }
  while (!ranks_and_places.empty()) {
    const uint64_t best = ranks_and_places.top();
    ranks_and_places.pop();
    const auto place = static_cast<uint32_t>(best);
    const auto* merge = merge_at(place);
    if (merge == nullptr || merge->rank != best >> 32) continue;
    MergedToken& left = tokens[place];
    left = {merge->result, left.symbols + std::exchange(tokens[place + left.symbols].symbols, 0)};
    if (place + left.symbols < size) previous[place + left.symbols] = place;
    if (place > 0) offer(previous[place]);
    offer(place);
  }
  std::erase_if(tokens, [](const MergedToken& token) { return token.symbols == 0; });
  return tokens;
}

/// The same a window at a time, which keeps the queue small. Tokens are the right ones for a run if each two
/// neighbours are right for their own symbols. So a window starts a few tokens back, and if it begins with
/// the same token as before, all before that stand. Otherwise it starts further back.
std::vector<MergedToken> merge_run(const Merges& merges, std::u32string_view run) {
  constexpr size_t window = 512;
  std::vector<MergedToken> tokens;
  for (size_t done = 0; done < run.size(); done += window) {
    for (size_t redone = 4;; redone *= 2) {
      const size_t kept = tokens.size() - std::min(redone, tokens.size());
      size_t start = done;
      for (size_t i = kept; i < tokens.size(); ++i) start -= tokens[i].symbols;
      const std::vector<MergedToken> fresh = merge_at_once(merges, run.substr(start, done + window - start));
      if (kept > 0 && fresh.front() != tokens[kept]) continue;
      tokens.resize(kept);
      tokens.insert(tokens.end(), fresh.begin(), fresh.end());
      break;
    }
  }
  return tokens;
}

/// Cuts words into runs that no merge can join, so that even a text that is all one word is cached in parts.
class Merging final : public Stage {
 public:
  Merging(const Alphabet& alphabet, const Merges& merges, Tokens& tokens)
      : alphabet_(alphabet), merges_(merges), tokens_(tokens) {}

  void add(std::string_view text, bool ends) override {
    if (!is_spelling_ && word_.size() + text.size() <= alphabet_.longest_whole_word) {
      word_ += text;
      if (!ends) return;
      text = {};
      if (const auto whole = alphabet_.whole_words.find(word_); whole != alphabet_.whole_words.end()) {
        tokens_.push_back(whole->second);
        word_.clear();
      }
    }
    spell(word_);
    word_.clear();
    spell(text);
    is_spelling_ = !ends;
    if (!ends) return;
    end_run();
    follows_unknown_ = false;
  }

 private:
  Symbol of_byte(char byte) const { return alphabet_.bytes[static_cast<unsigned char>(byte)]; }

  void spell(std::string_view text) {
    if (alphabet_.is_byte_level) {
      // Hugging Face leaves out a byte that the vocabulary lacks, if there is no token for the unknown.
      for (const char byte : text) of_byte(byte) == no_symbol ? push_unknown() : push(of_byte(byte));
      return;
    }
    while (!text.empty()) {
      const auto [code, bytes] = first_character(text);
      const auto known = alphabet_.characters.find(code);
      known == alphabet_.characters.end() ? spell_unlisted(text.substr(0, bytes)) : push(known->second);
      text.remove_prefix(bytes);
    }
  }

  void spell_unlisted(std::string_view character) {
    if (std::ranges::none_of(character, [&](char byte) { return of_byte(byte) == no_symbol; })) {
      for (const char byte : character) push(of_byte(byte));
    } else if (alphabet_.unknown != no_symbol) {
      push_unknown();
    } else {
      std::array<char, 16> code{};
      std::snprintf(code.data(), code.size(), "U+%04X", first_character(character).code);
      throw UnknownCharacter("the tokeniser has no token for the character ", in_quotes(character), " (",
                             code.data(), ")");
    }
  }

  void push_unknown() {
    if (alphabet_.unknown == no_symbol || (follows_unknown_ && alphabet_.fuses_unknown)) return;
    push(alphabet_.unknown);
    follows_unknown_ = true;
  }

  void push(Symbol symbol) {
    if (!run_.empty() && !merges_.may_join(run_.back(), symbol)) end_run();
    run_.push_back(symbol);
    follows_unknown_ = false;
  }

  void end_run() {
    constexpr size_t longest_cached = 48, most_cached = 1 << 16;
    if (run_.size() == 1) {
      tokens_.push_back(run_.front());
    } else if (run_.size() > longest_cached) {
      for (const MergedToken& token : merge_run(merges_, run_)) tokens_.push_back(token.id);
    } else if (!run_.empty()) {
      if (cache_.size() == most_cached) cache_.clear();
      std::u32string& merged = cache_[run_];
      if (merged.empty()) {
        for (const MergedToken& token : merge_at_once(merges_, run_)) merged.push_back(token.id);
      }
      for (const Symbol token : merged) tokens_.push_back(token);
    }
    run_.clear();
  }

  const Alphabet& alphabet_;
  const Merges& merges_;
  Tokens& tokens_;
  std::string word_;  ///< Waits here for as long as it may be a whole word.
  bool is_spelling_ = false, follows_unknown_ = false;
  std::u32string run_;
  std::unordered_map<std::u32string, std::u32string> cache_;
};

}  // namespace

Merges::Merges(const std::vector<std::string>& spellings) {
  for (const std::string& text : spellings)
    edges_.push_back(text.empty() ? Edges() : Edges{first_character(text).code, last_character(text).code});
}

void Merges::add(Symbol left, Symbol right, Symbol result) {
  merges_[uint64_t{left} << 32 | right] = {count_++, result};
  is_seam_[seam(left, right)] = true;
}

const Merges::Merge* Merges::find(Symbol left, Symbol right) const {
  const auto merge = merges_.find(uint64_t{left} << 32 | right);
  return merge == merges_.end() ? nullptr : &merge->second;
}

std::unique_ptr<Stage> merging_stage(const Alphabet& alphabet, const Merges& merges, Tokens& tokens) {
  return std::make_unique<Merging>(alphabet, merges, tokens);
}

}  // namespace mantissa::data
