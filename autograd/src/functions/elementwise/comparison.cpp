#include "mantissa/autograd/functions/comparison.h"

#include "functions/families.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using ops::Formula;

struct PredicateRule {
  constexpr PredicateRule(std::string_view name, Formula test)
      : def(name, PrecisionClass::widest, {Role::activation}, detail::exact), formula(test) {}

  OpDef def;
  Formula formula;
};

constexpr PredicateRule eq_rule("eq", Formula::eq);
constexpr PredicateRule ne_rule("ne", Formula::ne);
constexpr PredicateRule lt_rule("lt", Formula::lt);
constexpr PredicateRule le_rule("le", Formula::le);
constexpr PredicateRule gt_rule("gt", Formula::gt);
constexpr PredicateRule ge_rule("ge", Formula::ge);
constexpr PredicateRule and_rule("logical_and", Formula::logical_and);
constexpr PredicateRule or_rule("logical_or", Formula::logical_or);
constexpr PredicateRule not_rule("logical_not", Formula::logical_not);
constexpr PredicateRule isfinite_rule("isfinite", Formula::isfinite);

class Predicate final : public Op {
 public:
  explicit Predicate(const PredicateRule& rule) : Op(rule.def), formula_(rule.formula) {}

  void validate(Inputs inputs) override { detail::broadcast_shape(name(), inputs); }

  Tensor forward(Forward& call) override {
    return ops::map(formula_, DType::boolean, call.input(0),
                    call.inputs().size() > 1 ? call.input(1) : Tensor());
  }

 private:
  Formula formula_;
};

Tensor compare(const PredicateRule& rule, const Operand& a, const Operand& b) {
  return dispatch(std::make_unique<Predicate>(rule), {a.on_device_of(b), b.on_device_of(a)});
}

}  // namespace

detail::OpList detail::comparison_ops() {
  return {&eq_rule.def, &ne_rule.def,  &lt_rule.def, &le_rule.def,  &gt_rule.def,
          &ge_rule.def, &and_rule.def, &or_rule.def, &not_rule.def, &isfinite_rule.def};
}

Tensor eq(const Operand& a, const Operand& b) { return compare(eq_rule, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare(ne_rule, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare(lt_rule, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare(le_rule, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare(gt_rule, a, b); }
Tensor ge(const Operand& a, const Operand& b) { return compare(ge_rule, a, b); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return compare(and_rule, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return compare(or_rule, a, b); }
Tensor logical_not(const Tensor& x) { return dispatch(std::make_unique<Predicate>(not_rule), {x}); }
Tensor isfinite(const Tensor& x) { return dispatch(std::make_unique<Predicate>(isfinite_rule), {x}); }

}  // namespace mantissa
