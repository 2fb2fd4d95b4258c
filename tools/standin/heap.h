// Device memory and pinned host memory. Both come from one range of addresses, with a gap around
// each allocation, and an address is not used again until the range is exhausted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace standin {

struct Context;

struct Allocation {
  uintptr_t begin, end;
  Context* context;
  bool pinned;
};

class Heap {
 public:
  Heap();

  // Returns memory that is full of 0xFF, which is NaN as a float or a half, or null.
  Allocation* allocate(size_t bytes, Context* context, bool pinned);
  void free(Allocation* allocation);

  // Returns the allocation that holds all of a range, or null.
  Allocation* find(uintptr_t address, size_t bytes) const {
    if (address - base_ >= span) return nullptr;
    Allocation* a = owners_[(address - base_) / page];
    return a && address >= a->begin && address < a->end && bytes <= a->end - address ? a : nullptr;
  }

  std::map<uintptr_t, Allocation> live;

 private:
  static constexpr size_t span = size_t(32) << 30, page = 64 << 10;
  void own(const Allocation& pages, Allocation* owner);

  uintptr_t base_, next_;
  Allocation** owners_;
};

extern Heap heap;

// Returns zeroed address space that costs nothing until it is touched.
void* reserve(size_t bytes);

}  // namespace standin
