#include "common/exit_status.h"

#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "common/terminal.h"

#include "mantissa/core/messages.h"
#include "mantissa/train/data_parallel.h"

namespace mantissa::apps {

int exit_status_of(std::string_view program, const std::function<void()>& body) {
  const auto fail = [&](const std::exception& error, int status) {
    const train::Departure departure = train::leave_ranks(status);
    std::cout << std::flush;
    if (departure.is_first_fault) {
      std::cerr << concat(program, ": ", departure.all_failed ? "" : concat("rank ", ranks().index, ": "),
                          printable(without_passwords(error.what())), "\n");
    }
    return departure.status;
  };
  rename_options({{OptionName::data_path, "--data"},
                  {OptionName::download, "--download"},
                  {OptionName::image_size, "--image-size"},
                  {OptionName::skip_bad_images, "--skip-bad-images"},
                  {OptionName::label_column, "--label-column"},
                  {OptionName::languages, "--source-lang and --target-lang"},
                  {OptionName::text_files, "--train"},
                  {OptionName::vocabulary_size, "--vocab-size"},
                  {OptionName::run_folder, "--out"},
                  {OptionName::resume, "--resume"},
                  {OptionName::overwrite, "--overwrite"},
                  {OptionName::statistics, "--stats-every"},
                  {OptionName::no_graph, "--no-graph"}});
  // The first file to be opened would take the place of a closed stream, and receive what is printed.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  try {
    train::join_ranks();
    // Only the first rank prints.
    if (!ranks().is_first()) std::cout.setstate(std::ios::failbit);
    body();
    train::require_output_written();
    return 0;
  } catch (const train::RankLost& lost) {
    return lost.status;
  } catch (const InputError& error) {
    return fail(error, 2);
  } catch (const DivergenceError& error) {
    return fail(error, 3);
  } catch (const std::bad_alloc&) {
    return fail(Error("out of memory"), 1);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}

void require_one_rank(std::string_view command) {
  if (ranks().count > 1) throw InputError(command, " runs as one process; start it without mpirun");
}

}  // namespace mantissa::apps
