// The stand-in for a profiler, which attaches as Nsight Systems does and keeps the ranges' labels.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <map>
#include <utility>

#include "machine.h"

using namespace standin;

namespace {

std::map<nvtxRangeId_t, std::string> open_ranges;
std::string ended;

nvtxRangeId_t start_range(const char* label) {
  std::lock_guard guard(lock);
  static nvtxRangeId_t last = nvtxRangeId_t(1) << 40;
  open_ranges[++last] = label;
  return last;
}

void end_range(nvtxRangeId_t id) {
  std::lock_guard guard(lock);
  if (auto range = open_ranges.extract(id)) {
    ended += range.mapped() + "\n";
  } else {
    complain("an NVTX range was ended that is not open");
  }
}

}  // namespace

EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  auto version = static_cast<const NvtxExportTableVersionInfo*>(get_table(NVTX_ETID_VERSIONINFO));
  auto callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (version->struct_size != sizeof *version || version->version != NVTX_VERSION || callbacks->struct_size != sizeof *callbacks) return 0;
  version->SetInjectionNvtxVersion(NVTX_VERSION);

  const std::map<NvtxCallbackModule, unsigned> sizes = {
      {NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_SIZE},     {NVTX_CB_MODULE_CUDA, NVTX_CBID_CUDA_SIZE},   {NVTX_CB_MODULE_OPENCL, NVTX_CBID_OPENCL_SIZE},
      {NVTX_CB_MODULE_CUDART, NVTX_CBID_CUDART_SIZE}, {NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_SIZE}, {NVTX_CB_MODULE_SYNC, NVTX_CBID_SYNC_SIZE},
  };
  NvtxFunctionTable table;
  for (auto [module, want] : sizes) {
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size != want || table[size]) return 0;
    for (unsigned i = 1; i < size; i++) *table[i] = abort;  // a real profiler fills every slot
  }
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, nullptr);
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(start_range);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end_range);
  return 1;
}

EXPORT void standin_ranges(const char** out) {
  std::lock_guard guard(lock);
  for (auto& [_, label] : std::exchange(open_ranges, {})) complain("the NVTX range " + label + " is still open");
  answer(out, std::exchange(ended, ""));
}
