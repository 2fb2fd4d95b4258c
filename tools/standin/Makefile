# Builds the stand-in driver in OUT. It needs x86-64 Linux, g++ 12 or later, and Python for NVIDIA's headers.

ROOT    := ../..
OUT     ?= $(ROOT)/build/standin
PYTHON  ?= python3
KERNELS := $(ROOT)/device/cuda/internal/kernels

HEADERS := $(wildcard *.h include/*.h) Makefile
OBJECTS := $(patsubst %,$(OUT)/%.o,$(notdir $(wildcard $(KERNELS)/*.cu)) $(wildcard *.cc))
FLAGS   := -std=c++20 -O2 -march=native -fPIC -fvisibility=hidden -fno-strict-aliasing -Wall -Werror
NVIDIA  := $(foreach wheel,cuda_runtime nvml_dev nvtx,-isystem $(OUT)/wheels/nvidia/$(wheel)/include)

# The sanitizers make the compiler call access.cc before each load and store.
WATCHED := -fsanitize=thread,alignment -fno-sanitize-recover=all --param tsan-instrument-func-entry-exit=0

.DELETE_ON_ERROR:

$(OUT)/libcuda.so.1: $(OBJECTS) shared.ld
	$(CXX) -shared -Wl,--no-undefined -Wl,-T,shared.ld -o $@ $(OBJECTS)
	ln -sf libcuda.so.1 $(OUT)/libnvidia-ml.so.1

$(OUT)/%.cu.o: $(KERNELS)/%.cu $(wildcard $(KERNELS)/*.cuh) $(HEADERS) | $(OUT)/results.inc
	$(CXX) $(FLAGS) $(WATCHED) -g1 -fdata-sections -Wno-unknown-pragmas -include include/kernel.h -x c++ -c -o $@ $<

$(OUT)/%.cc.o: %.cc $(HEADERS) $(OUT)/results.inc
	$(CXX) $(FLAGS) $(NVIDIA) -I $(OUT) -c -o $@ $<

# The names in cuda.h's CUresult.
$(OUT)/results.inc: requirements.txt
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --root-user-action ignore --upgrade --target $(OUT)/wheels --requirement $<
	sed -n 's/^ *\(CUDA_\(SUCCESS\|ERROR_[A-Z0-9_]*\)\) *=.*/RESULT(\1)/p' $(OUT)/wheels/nvidia/cuda_runtime/include/cuda.h >$@
