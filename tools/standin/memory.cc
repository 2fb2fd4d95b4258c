// Allocating and copying.
#include <cstring>

#include "context.h"
#include "heap.h"

namespace standin {

void release(Allocation& a) {
  if (!a.pinned) a.context->card->used -= a.end - a.begin;
  heap.free(&a);
}

namespace {

constexpr bool on_card = false, pinned = true;

uintptr_t allocate(size_t bytes, bool is_pinned) {
  require_not_capturing();
  require(bytes, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  Card& card = *current()->card;
  require(is_pinned || bytes <= card.memory - card.used, CUDA_ERROR_OUT_OF_MEMORY);
  Allocation* a = heap.allocate(bytes, current(), is_pinned);
  require(a, CUDA_ERROR_OUT_OF_MEMORY);
  if (!is_pinned) card.used += bytes;
  return a->begin;
}

Allocation& owner(uintptr_t address, size_t bytes, bool is_pinned) {
  Allocation* a = heap.find(address, bytes);
  require(a && a->pinned == is_pinned && a->context == current_even_if_faulted(), CUDA_ERROR_INVALID_VALUE, bytes, " bytes at ",
          reinterpret_cast<void*>(address), " are not within one of this context's ", is_pinned ? "pinned" : "device", " allocations");
  return *a;
}

void free(uintptr_t address, bool is_pinned) {
  require_not_capturing();
  Allocation& a = owner(address, 1, is_pinned);
  require(a.begin == address, CUDA_ERROR_INVALID_VALUE, "the address is inside an allocation");
  release(a);
  report_fault();
}

void* checked(uintptr_t address, size_t bytes, bool is_pinned) {
  owner(address, bytes, is_pinned);
  return reinterpret_cast<void*>(address);
}

// Both ends are checked again when the copy runs, by when they may have been freed.
void enqueue_copy(CUstream stream, uintptr_t dst, bool dst_pinned, uintptr_t src, bool src_pinned, size_t bytes) {
  owner(dst, bytes, dst_pinned);
  owner(src, bytes, src_pinned);
  enqueue(stream, [=] { memcpy(checked(dst, bytes, dst_pinned), checked(src, bytes, src_pinned), bytes); });
}

}  // namespace
}  // namespace standin

using namespace standin;

EXPORT CUresult cuMemGetInfo(size_t* free, size_t* total) { API(*total = current()->card->memory; *free = *total - current()->card->used); }

EXPORT CUresult cuMemAlloc(CUdeviceptr* p, size_t bytes) { API(*p = allocate(bytes, on_card)); }

EXPORT CUresult cuMemAllocHost(void** p, size_t bytes) { API(*p = reinterpret_cast<void*>(allocate(bytes, pinned))); }

EXPORT CUresult cuMemFree(CUdeviceptr p) { API(standin::free(p, on_card)); }

EXPORT CUresult cuMemFreeHost(void* p) { API(standin::free(uintptr_t(p), pinned)); }

// A real driver also returns once pageable memory is staged, before it is on the card.
EXPORT CUresult cuMemcpyHtoD(CUdeviceptr dst, const void* src, size_t bytes) {
  return api(__func__, [&] {
    require_not_capturing();
    owner(dst, bytes, on_card);
    enqueue(nullptr, [dst, staged = std::string(static_cast<const char*>(src), bytes)] {
      memcpy(checked(dst, staged.size(), on_card), staged.data(), staged.size());
    });
  });
}

EXPORT CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t bytes, CUstream stream) {
  API(enqueue_copy(stream, dst, on_card, uintptr_t(src), pinned, bytes));
}

EXPORT CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  API(enqueue_copy(stream, uintptr_t(dst), pinned, src, on_card, bytes));
}

EXPORT CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t bytes, CUstream stream) {
  API(owner(dst, bytes, on_card); enqueue(stream, [=] { memset(checked(dst, bytes, on_card), value, bytes); }));
}
