mantissa_layer(train
  SOURCES
    classification.cpp diagnoser.cpp interruption.cpp optimizer.cpp replay.cpp schedule.cpp step.cpp trainer.cpp
    translation.cpp tuning.cpp
  ABOVE amp nn data
  USES nlohmann_json::nlohmann_json fmt::fmt)

# What reads and writes JSON.
mantissa_unit(train files
  checkpoint.cpp comparison.cpp log_file.cpp profile.cpp profile_text.cpp report/curves.cpp report/histograms.cpp
  report/page.cpp report/run_record.cpp run.cpp run_files.cpp run_folder.cpp watched_steps.cpp)
