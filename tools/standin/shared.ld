/* A kernel's only static variables are its __shared__ arrays. Each goes at the start of 64 KB, more
   than a block may have, so that an access past either end falls in a gap. */
SECTIONS {
  .shared (NOLOAD) : SUBALIGN(65536) {
    HIDDEN(standin_shared_begin = .);
    . += 1;
    *.cu.o(.bss._ZZ*)
    . = ALIGN(65536);
    HIDDEN(standin_shared_end = .);
  }
} INSERT AFTER .bss;
