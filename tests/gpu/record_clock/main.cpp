// Takes train_cifar's flags, and times a run as the CIFAR-10 speed record does: after a warm-up run, it
// counts the whitening, the steps and the last evaluation, and leaves out loading and what happens between
// epochs.

#include <chrono>
#include <iostream>

#include "trainers/images/train_images.h"
#include "trainers/training.h"

#include "mantissa/mantissa.h"

using namespace mantissa;

namespace {

using Clock = std::chrono::steady_clock;

/// A run waits for the device before it reports an epoch's last step, and for each evaluation.
struct Stopwatch final : train::RunListener {
  void on_start(const train::Progress& /*progress*/) override { last = Clock::now(); }
  void on_step(const train::Progress& /*progress*/) override { total += lap(); }
  void on_evaluation(const train::Progress& progress, const train::Metrics& /*metrics*/) override {
    const Clock::duration time = lap();
    if (progress.steps == progress.total_steps) total += time;
  }

  Clock::duration lap() {
    const Clock::time_point now = Clock::now();
    return now - std::exchange(last, now);
  }

  Clock::time_point last;
  Clock::duration total{};
};

void time_run(const apps::TrainFlags& flags) {
  const auto run = [](const apps::TrainFlags& given, Stopwatch& stopwatch) {
    apps::with_image_job(given, [&](const apps::Training& training, const apps::Job& job) {
      training.run_with_listener(job, stopwatch);
    });
  };
  Stopwatch warm_up, timed;
  run(flags, warm_up);
  run(flags, timed);

  // A run's own whitening comes before its listener starts.
  models::Airbench model;
  const Tensor images = randn({models::find_model("airbench").hyperparameters.init_images, 3, 32, 32});
  timed.lap();
  model.init_from_data(images);
  std::cout << std::chrono::duration<double>(timed.total + timed.lap()).count() << '\n';
}

}  // namespace

int main(int argc, char** argv) { return apps::run_trainer(apps::Program::cifar, argc, argv, time_run); }
