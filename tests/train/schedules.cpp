#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// The learning rate after each metric.
Floats rates_after(train::ReduceLrOnPlateau& plateau, const train::Optimizer& optimizer,
                   const std::vector<double>& metrics) {
  Floats rates;
  for (const double metric : metrics) {
    const double before = optimizer.lr();
    const bool has_reduced = plateau.step(metric);
    CHECK(has_reduced == (optimizer.lr() < before));
    rates.push_back(static_cast<float>(optimizer.lr()));
  }
  return rates;
}

Floats rates_under(const train::PlateauOptions& options, const std::vector<double>& metrics) {
  train::Sgd sgd(std::vector{Parameter(tensor({1}))}, {.lr = 8});
  train::ReduceLrOnPlateau plateau(sgd, options);
  return rates_after(plateau, sgd, metrics);
}

}  // namespace

TEST_CASE("step and one-cycle schedules have their shapes") {
  using train::Schedule;
  CHECK(Schedule::step(5, 2, 0.5).factors() == Floats{1, 1, 0.5, 0.5, 0.25, 0.25});
  train::OneCycleOptions cycle{.pct_start = 0.5, .div_factor = 2, .final_div_factor = 2};
  CHECK(Schedule::one_cycle(6, cycle).factors() == Floats{0.5, 0.75, 1, 0.8125, 0.4375, 0.25, 0.25});
  cycle.anneal_strategy = train::OneCycleOptions::Anneal::linear;
  CHECK(Schedule::one_cycle(6, cycle).factors() == Floats{0.5, 0.75, 1, 0.75, 0.5, 0.25, 0.25});
  CHECK(Schedule::one_cycle(2, cycle).factors() == Floats{1, 0.25, 0.25});
  cycle.three_phase = true;
  CHECK(Schedule::one_cycle(6, cycle).factors() == Floats{0.5, 0.75, 1, 0.75, 0.5, 0.25, 0.25});
  cycle.pct_start = 0.25;
  CHECK(Schedule::one_cycle(8, cycle).factors() == Floats{0.5, 1, 0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.25});
  CHECK(Schedule::one_cycle(0).factors().size() == 1);

  check_error<InputError>([] { Schedule::step(5, 0); }, "step size");
  check_error<InputError>([] { Schedule::one_cycle(5, {.pct_start = 30}); }, "pct_start");
  check_error<InputError>([] { Schedule::one_cycle(5, {.div_factor = 0}); }, "div_factor");
}

TEST_CASE("a plateau lowers the learning rate once its patience is spent") {
  using Options = train::PlateauOptions;
  CHECK(rates_under({.factor = 0.5, .patience = 1}, {3, 3, 2, 1.9999, NAN, 2, 2}) ==
        Floats{8, 8, 8, 8, 4, 4, 2});
  CHECK(rates_under({.factor = 0.5, .patience = 0, .cooldown = 1, .min_lr = 3}, {1, 1, 1, 1, 1, 1}) ==
        Floats{8, 4, 4, 3, 3, 3});
  CHECK(rates_under({.mode = Options::Mode::max,
                     .factor = 0.5,
                     .patience = 0,
                     .threshold = 2,
                     .threshold_mode = Options::ThresholdMode::abs},
                    {10, 13, 14}) == Floats{8, 8, 4});
  // Neither an equal metric that fp32 rounds up, nor a negative one that stands still, is an improvement.
  CHECK(rates_under({.factor = 0.5, .patience = 0, .threshold = 0}, {0.1, 0.1}) == Floats{8, 4});
  CHECK(rates_under({.factor = 0.5, .patience = 0}, {-1, -1, -2}) == Floats{8, 4, 4});
  check_error<InputError>([] { rates_under({.factor = 1}, {}); }, "the factor");
  check_error<InputError>([] { rates_under({.patience = -1}, {}); }, "patience");
}

TEST_CASE("a plateau lowers every group under its schedule, and resumes from a checkpoint") {
  struct Run {
    SmallNet net;
    train::Sgd sgd{{{.parameters = net.block.parameters()}, {.parameters = net.head.parameters(), .lr = 4}},
                   {.lr = 16, .schedule = train::Schedule({0.5})}};
    train::Trainer trainer{net, sgd};
    train::ReduceLrOnPlateau plateau{sgd, {.factor = 0.5, .patience = 1}};
  } first, resumed;
  const TemporaryFolder folder;
  CHECK(rates_after(first.plateau, first.sgd, {1, 2, 2, 2}) == Floats{8, 8, 4, 4});
  train::save_checkpoint(folder.path() / "saved", first.trainer, {}, first.plateau.state());
  train::load_checkpoint(folder.path() / "saved", resumed.trainer, {}, resumed.plateau.state());
  CHECK(rates_after(resumed.plateau, resumed.sgd, {1.5}) == Floats{2});
  CHECK(resumed.sgd.lr(1) == 0.5);
}
