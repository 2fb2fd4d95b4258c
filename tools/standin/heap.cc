#include "heap.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace standin {

Heap heap;

void* reserve(size_t bytes) {
  void* p = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (p == MAP_FAILED) {
    perror("stand-in driver: mmap");
    abort();
  }
  return p;
}

Heap::Heap() : base_(uintptr_t(reserve(span))), next_(base_), owners_(static_cast<Allocation**>(reserve(span / page * sizeof(void*)))) {}

void Heap::own(const Allocation& pages, Allocation* owner) {
  for (size_t i = (pages.begin - base_) / page; i <= (pages.end - 1 - base_) / page; i++) owners_[i] = owner;
}

Allocation* Heap::allocate(size_t bytes, Context* context, bool pinned) {
  constexpr size_t alignment = 256;  // all that CUDA promises, so no more is given
  if (bytes > span) return nullptr;
  size_t room = (alignment + bytes) / page * page + 2 * page;
  for (int laps = 0; laps < 2;) {
    auto after = live.lower_bound(next_);
    if (next_ + room > base_ + span) {
      next_ = base_;
      laps++;
    } else if (after != live.end() && after->first < next_ + room) {
      next_ = base_ + (after->second.end - base_) / page * page + 2 * page;
    } else {
      uintptr_t begin = next_ + alignment;
      next_ += room;
      Allocation* a = &(live[begin] = {begin, begin + bytes, context, pinned});
      own(*a, a);
      memset(reinterpret_cast<void*>(begin), 0xFF, bytes);
      return a;
    }
  }
  return nullptr;
}

void Heap::free(Allocation* a) {
  own(*a, nullptr);
  uintptr_t first = a->begin - (a->begin - base_) % page;
  madvise(reinterpret_cast<void*>(first), a->end - first, MADV_DONTNEED);
  live.erase(uintptr_t(a->begin));
}

}  // namespace standin
