#pragma once

#include <array>
#include <unordered_map>

#include "text/encoding/stages.h"

// Byte-pair encoding (Sennrich and others, 2016): a word starts as one symbol for each character or byte, and
// neighbours are merged in the order in which the merges were learnt.

namespace mantissa::data {

/// A token's id. As a character type, a run of them is a string, which can be hashed.
using Symbol = char32_t;
inline constexpr Symbol no_symbol = ~Symbol{0};

/// How a word becomes its first symbols.
struct Alphabet {
  bool is_byte_level = false;
  /// For a byte-level alphabet, or as the fallback for other characters. Some may be no_symbol.
  std::array<Symbol, 256> bytes{};
  std::unordered_map<char32_t, Symbol> characters = {};
  Symbol unknown = no_symbol;
  bool fuses_unknown = false;
  /// These words are one token each, whatever the merges say.
  std::unordered_map<std::string, Symbol> whole_words = {};
  size_t longest_whole_word = 0;
};

class Merges {
 public:
  struct Merge {
    uint32_t rank;
    Symbol result;
  };

  /// The vocabulary's entries, by id.
  explicit Merges(const std::vector<std::string>& spellings);

  /// In the order in which they were learnt.
  void add(Symbol left, Symbol right, Symbol result);
  const Merge* find(Symbol left, Symbol right) const;
  /// False only if no merge can ever reach across these neighbours, whatever they have grown into by then.
  bool may_join(Symbol left, Symbol right) const { return is_seam_[seam(left, right)]; }

 private:
  struct Edges {
    char32_t first = 0, last = 0;
  };
  static constexpr int seam_bits = 20;

  /// A hash of the two characters that meet. A collision only costs a chance to cut.
  size_t seam(Symbol left, Symbol right) const {
    return (uint64_t{edges_[left].last} << 32 | edges_[right].first) * 0x9E3779B97F4A7C15 >> (64 - seam_bits);
  }

  std::vector<Edges> edges_;
  std::unordered_map<uint64_t, Merge> merges_;
  uint32_t count_ = 0;
  std::vector<bool> is_seam_ = std::vector<bool>(1 << seam_bits);
};

/// The last stage, to which each segment is a word. Its arguments must outlive it.
std::unique_ptr<Stage> merging_stage(const Alphabet& alphabet, const Merges& merges, Tokens& tokens);

}  // namespace mantissa::data
