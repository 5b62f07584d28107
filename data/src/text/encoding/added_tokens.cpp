#include "text/encoding/added_tokens.h"

#include <array>
#include <unordered_map>

namespace mantissa::data {
namespace {

class TokenTrie {
 public:
  explicit TokenTrie(const std::vector<AddedToken>& tokens) {
    for (const AddedToken& token : tokens) {
      if (token.text.empty()) continue;
      size_t node = 0;
      for (const char byte : token.text)
        node = children_.try_emplace(edge(node, byte), children_.size() + 1).first->second;
      tokens_[node] = token;
      is_first_byte_[static_cast<unsigned char>(token.text.front())] = true;
      longest_ = std::max(longest_, token.text.size());
    }
  }

  size_t longest() const { return longest_; }
  bool may_start(char byte) const { return is_first_byte_[static_cast<unsigned char>(byte)]; }

  const AddedToken* longest_at_start(std::string_view text) const {
    const AddedToken* found = nullptr;
    size_t node = 0;
    for (const char byte : text) {
      const auto child = children_.find(edge(node, byte));
      if (child == children_.end()) break;
      node = child->second;
      if (const auto token = tokens_.find(node); token != tokens_.end()) found = &token->second;
    }
    return found;
  }

 private:
  static size_t edge(size_t node, char byte) { return node << 8 | static_cast<unsigned char>(byte); }

  std::unordered_map<size_t, size_t> children_;
  std::unordered_map<size_t, AddedToken> tokens_;
  std::array<bool, 256> is_first_byte_{};
  size_t longest_ = 0;
};

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

class FindingTokens final : public HoldingStage {
 public:
  FindingTokens(const TokenTrie& trie, Stage& next, Encoding& encoding)
      : HoldingStage(1), trie_(trie), next_(next), encoding_(encoding) {}

 private:
  size_t take(std::string_view text, size_t from, bool ends) override {
    // A token is settled once the character after it has been seen.
    const size_t unsettled = ends ? 0 : std::min(text.size(), trie_.longest());
    const size_t limit = character_start(text, text.size() - unsettled);
    size_t place = from;
    while (place < limit) {
      const AddedToken* token =
          trie_.may_start(text[place]) ? trie_.longest_at_start(text.substr(place)) : nullptr;
      const size_t start = place;
      place += token == nullptr ? 1 : token->text.size();
      if (token == nullptr || token->stays_text ||
          (token->is_single_word && touches_word(text.substr(0, start), text.substr(place))))
        continue;
      pass(text.substr(from, start - from));
      end_segment(token->strips_left);
      encoding_.tokens.push_back(token->id);
      encoding_.has_added_token = true;
      skips_spaces_ = token->strips_right;
      from = place;
    }
    pass(text.substr(from, place - from));
    if (ends) end_segment(/*drops_spaces=*/false);
    return place;
  }

  /// White space at the end waits, as the next token may take it.
  void pass(std::string_view text) {
    while (skips_spaces_ && !text.empty() && is_white_space(first_character(text).code))
      text.remove_prefix(first_character(text).bytes);
    if (text.empty()) return;
    skips_spaces_ = false;
    std::string_view body = text;
    while (!body.empty() && is_white_space(last_character(body).code))
      body.remove_suffix(last_character(body).bytes);
    if (!body.empty()) {
      if (!spaces_.empty()) next_.add(spaces_, false);
      spaces_.clear();
      next_.add(body, false);
    }
    spaces_ += text.substr(body.size());
  }

  void end_segment(bool drops_spaces) {
    next_.add(drops_spaces ? std::string_view() : spaces_, true);
    spaces_.clear();
    skips_spaces_ = false;
  }

  const TokenTrie& trie_;
  Stage& next_;
  Encoding& encoding_;
  std::string spaces_;
  bool skips_spaces_ = false;
};

}  // namespace

Step added_tokens_step(const std::vector<AddedToken>& tokens) {
  return [trie = TokenTrie(tokens)](Stage& next, Encoding& encoding) {
    return std::make_unique<FindingTokens>(trie, next, encoding);
  };
}

}  // namespace mantissa::data
