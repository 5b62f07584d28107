#include <map>

#include "op_table/table.h"

namespace mantissa::test {
namespace {

/// `terms` say what `equation` does in letters alone, with the output last.
void add_einsum(Table& table, const std::string& equation, const std::vector<std::string>& terms,
                const std::vector<Shape>& shapes) {
  std::vector<Input> inputs;
  std::map<char, int64_t> sizes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    inputs.push_back({shapes[i]});
    for (int axis = 0; axis < shapes[i].size(); ++axis)
      sizes[terms[i][axis]] = std::max(sizes[terms[i][axis]], shapes[i][axis]);
  }
  Shape output, every;
  for (const char letter : terms.back()) output.push_back(sizes[letter]);
  for (const auto& entry : sizes) every.push_back(entry.second);
  const auto reference = [=](const Arrays& a) {
    return generate(output, [&](const Index& wanted) {
      double sum = 0;
      for_each_index(every, [&](const Index& places) {
        const auto index_of = [&](const std::string& term) {
          Index index;
          for (const char letter : term)
            index.push_back(places[std::distance(sizes.begin(), sizes.find(letter))]);
          return index;
        };
        if (index_of(terms.back()) != wanted) return;
        double product = 1;
        for (size_t i = 0; i < a.size(); ++i) product *= a[i](index_of(terms[i]));
        sum += product;
      });
      return sum;
    });
  };
  const bool is_product = shapes.size() > 1;
  table.cases.push_back({is_product ? "einsum" : "sum", inputs,
                         is_product ? Result::floating_only : Result::summed,
                         [=](const Tensors& t) { return einsum(equation, t); }, reference,
                         /*inner_roundings=*/shapes.size() > 2 ? 1 : 0});
}

}  // namespace

void add_einsum_cases(Table& table) {
  add_einsum(table, "bhqd, bhkd -> bhqk", {"bhqd", "bhkd", "bhqk"}, {{2, 2, 3, 4}, {2, 2, 2, 4}});
  add_einsum(table, "kj,ji", {"kj", "ji", "ik"}, {{2, 3}, {3, 4}});
  add_einsum(table, "...ij,...j->i...", {"abij", "bj", "iab"}, {{2, 1, 2, 3}, {3, 3}});
  add_einsum(table, "i,j->ji", {"i", "j", "ji"}, {{3}, {2}});
  add_einsum(table, "iji,j->i", {"iji", "j", "i"}, {{3, 2, 3}, {2}});
  add_einsum(table, "bix,oij,bj->bo", {"bix", "oij", "bj", "bo"}, {{2, 3, 2}, {2, 3, 2}, {2, 2}});
  add_einsum(table, "ij,ij->", {"ij", "ij", ""}, {{2, 3}, {2, 3}});
  add_einsum(table, "ij,jk", {"ij", "jk", "ik"}, {{2, 0}, {0, 3}});
  add_einsum(table, "ii", {"ii", ""}, {{3, 3}});

  const auto refuse = [&](const char* equation, const char* message) {
    table.refusals.push_back({[=] { einsum(equation, {ones({2, 3}), ones({4})}); }, message});
  };
  refuse("ij", "has 1 terms, but there are 2 operands");
  refuse("ij,j", "gives j the sizes 3 and 4");
  refuse("ijk,l", "for an operand of shape [2, 3]");
  refuse("ij,k->z", "has z in its output twice, or in no input");
  refuse("i1,k", "may have only letters and one ... in each term");
}

}  // namespace mantissa::test
