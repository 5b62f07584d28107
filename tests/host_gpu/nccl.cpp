// NCCL's functions that the library calls. MPI carries the values between ranks.

#include <nccl.h>

#include <cstring>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "host_gpu/machine.h"

using namespace host_gpu;

// NOLINTBEGIN(readability-identifier-naming): the vendor chose these names.
struct ncclComm {
  int ranks;
};

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an error of the stand-in"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  std::memset(uniqueId, 0, sizeof *uniqueId);
  uniqueId->internal[NCCL_UNIQUE_ID_BYTES - 1] = 1;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  require(commId.internal[NCCL_UNIQUE_ID_BYTES - 1] == 1, "every rank has the whole id");
  require(selected_device() == rank % device_count(), "a rank selects its own device before it joins");
  if (nranks > device_count()) return ncclInvalidUsage;
  static ncclComm communicator{nranks};
  *comm = &communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           [[maybe_unused]] ncclRedOp_t op, [[maybe_unused]] ncclComm_t comm,
                           cudaStream_t stream) {
  require_no_capture("ncclAllReduce");
  require(sendbuff == recvbuff && (datatype == ncclFloat32 || datatype == ncclInt64),
          "reductions are in place, on f32 or i64");
  require_on_device(recvbuff, static_cast<int64_t>(count) * (datatype == ncclFloat32 ? 4 : 8), "a reduction");
  submit_beside(stream, [=] {
#ifdef WITH_MPI
    if (comm->ranks == 1) return;
    MPI_Allreduce(MPI_IN_PLACE, recvbuff, static_cast<int>(count),
                  datatype == ncclFloat32 ? MPI_FLOAT : MPI_INT64_T, op == ncclSum ? MPI_SUM : MPI_MAX,
                  MPI_COMM_WORLD);
#endif
  });
  return ncclSuccess;
}
// NOLINTEND(readability-identifier-naming)
