// Checks each load and store of a kernel.
#pragma once

#include <cstddef>

namespace standin {

// What orders accesses to shared memory.
void note_block_start();
void note_barrier();
void note_warp_barrier(int warp);

// Checks a row for ldmatrix: 16 aligned bytes of shared memory.
void check_matrix_row(const void* address, const void* caller);

}  // namespace standin
