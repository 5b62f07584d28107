mantissa_layer(train
  SOURCES
    classification.cpp diagnoser.cpp interruption.cpp optimizer.cpp optimizer_state.cpp ranks/meeting.cpp
    ranks/shared_step.cpp replay.cpp schedule.cpp step.cpp trainer.cpp transaction.cpp translation.cpp tuning.cpp
  ABOVE amp nn data
  USES $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> fmt::fmt)

# What reads and writes JSON.
mantissa_file_unit(train files
  checkpoint.cpp comparison.cpp migration.cpp profile.cpp profile_text.cpp report/curves.cpp
  report/histograms.cpp report/page.cpp report/run_record.cpp run.cpp run_files.cpp run_folder.cpp watched_steps.cpp
  written_files.cpp)

if(MANTISSA_HAS_MPI)
  mantissa_unit(train transport ranks/mpi.cpp)
  target_link_libraries(mantissa_train PRIVATE MPI::MPI_CXX)
else()
  mantissa_unit(train transport ranks/no_mpi.cpp)
endif()

if(MANTISSA_HAS_CUDA AND nccl_INCLUDE_DIR)
  mantissa_unit(train transport ranks/nccl.cpp)
  target_link_libraries(mantissa_train PRIVATE CUDA::cudart_static)
  target_include_directories(mantissa_train SYSTEM PRIVATE ${nccl_INCLUDE_DIR})
  target_compile_definitions(mantissa_train PRIVATE MANTISSA_NCCL_PATH="${nccl_LIBRARY}")
else()
  mantissa_unit(train transport ranks/no_nccl.cpp)
endif()
