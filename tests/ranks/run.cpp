#include "support/scripted_run.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("every rank follows the first one's validation metrics, across a resume too") {
  train::join_ranks();
  const TemporaryFolder own;
  const std::filesystem::path folder = train::broadcast(own.path());
  const std::vector<double> losses =
      ranks().is_first() ? std::vector<double>{2, 1, 3, NAN, 5, 0} : std::vector<double>{6, 5, 4, 3, 2, 1};
  for (const bool resumes : {false, true}) {
    ScriptedRun run(folder, losses);
    HalveOnPlateau plateau;
    plateau.follow(run);
    run.options.patience = 3;
    if (!resumes) run.options.max_steps = 7;
    const train::RunSummary summary = resumes ? run.resume() : run.run();
    CHECK(summary.progress.steps == (resumes ? 10 : 7));
    CHECK(run.sgd.lr() == (resumes ? 0.25 : 0.5));
    CHECK(run.net.w.item() == doctest::Approx(-4));
  }
}
