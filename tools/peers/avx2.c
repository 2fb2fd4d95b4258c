// Preloaded, this hides every vector extension after AVX2 from a process, since ONNX Runtime has no
// setting for that. Linux makes CPUID fault, and the handler answers in its place.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *instruction = (const unsigned char *)r[REG_RIP];
    if (info->si_code != SI_KERNEL || instruction[0] != 0x0f || instruction[1] != 0xa2) {
        signal(number, SIG_DFL); // a real fault, which now recurs
        return;
    }
    unsigned leaf = r[REG_RAX], subleaf = r[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && subleaf == 0) { // AVX-512 and AMX
        b &= ~0xdc230000u, c &= ~0x00005842u, d &= ~0x03c0010cu;
    } else if (leaf == 7 && subleaf == 1) { // AVX-VNNI, AVX10 and the like
        a = d = 0;
    }
    r[REG_RAX] = a, r[REG_RBX] = b, r[REG_RCX] = c, r[REG_RDX] = d, r[REG_RIP] += 2;
}

__attribute__((constructor)) static void hide(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) || allow_cpuid(0)) {
        perror("cannot hold the peers to AVX2, which needs cpuid_fault in /proc/cpuinfo");
        exit(1);
    }
}
