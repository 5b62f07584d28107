#include "bench.h"
#include "command_line.h"
#include "exit_status.h"
#include "terminal.h"

namespace mantissa::apps {
namespace {

void list_ops() {
  std::vector<std::vector<std::string>> rows{{"op", "class"}};
  for (const OpDef* op : registered_ops()) {
    rows.push_back(
        {std::string(op->name()), op->kind() == OpKind::exact ? "never cast" : to_string(op->precision())});
  }
  print_line(aligned_table(rows));
}

void run_command(int argc, char** argv) {
  CLI::App app("Tools for training in mixed precision.", "mantissa");
  set_up(app);
  app.require_subcommand(0, 1);

  BenchFlags flags;
  CLI::App* bench_command = app.add_subcommand("bench", "Time a training step on random inputs");
  bench_command->add_option("--workload", flags.workload, "A model and a batch size; by default lenet-b128")
      ->type_name("MODEL-bN");
  bench_command->add_option("--seconds", flags.seconds, "How long to measure, after warming up; by default 2")
      ->type_name("X");
  bench_command->add_flag("--json", flags.json, "Print one JSON object");
  add_precision_flags(*bench_command, flags.precision);
  const CLI::App* ops_command = app.add_subcommand("ops", "List the ops and their precision classes");

  if (!parse(app, argc, argv)) return;
  if (bench_command->parsed()) return bench(flags);
  if (ops_command->parsed()) return list_ops();
  throw InputError("name a command, bench or ops; see mantissa --help");
}

}  // namespace
}  // namespace mantissa::apps

int main(int argc, char** argv) {
  return mantissa::apps::exit_status_of("mantissa", [&] { mantissa::apps::run_command(argc, argv); });
}
