# Each target first installs and builds whatever it lacks. See README.md.

BUILD_PACKAGES = ca-certificates ccache cmake g++ ninja-build protobuf-compiler python3-dev python3-venv \
  libcli11-dev libdlpack-dev libdnnl-dev libfmt-dev libjpeg-dev libpng-dev libprotobuf-dev libxxhash-dev \
  libeigen3-dev nlohmann-json3-dev zlib1g-dev libgmock-dev libgtest-dev librapidcheck-dev iproute2
LINT_PACKAGES = clang-format-19 clang-tidy-19 libomp-19-dev
SANITIZER_PACKAGES = clang-19 libclang-rt-19-dev libomp-19-dev llvm-19

VENV = .venv/.installed
RUN = PYTHONPATH=build/python .venv/bin/python
CTEST = ctest --test-dir build --output-on-failure --no-tests=error
CXX_FILES = $(shell find examples include python src tests -name '*.cpp' -o -name '*.h' -o -name '*.cuh')

# A wheel reuses the objects in build/, provided that ccache sees relative paths, and one compiler name and locale.
export CCACHE_BASEDIR ?= $(CURDIR)
PIP_WHEEL = CXX=$${CXX:-c++} PYTHONCOERCECLOCALE=0 SKBUILD_BUILD_DIR=build-wheel .venv/bin/python -m pip wheel

.PHONY: build build-tests wheel demo test test-wheel test-slow test-gpu test-sanitized test-threads fuzz bench lint \
  format packages lint-packages
.NOTPARALLEL:

build: build/build.ninja $(VENV)
	cmake --build build --target burnish_cli burnish_python

build-tests: build/build.ninja $(VENV)
	cmake --build build

# auditwheel puts the system's libraries inside, but for libgomp: a second copy beside PyTorch's ruins both.
wheel: $(VENV)
	rm -rf dist build-wheel/plain
	$(PIP_WHEEL) . --no-deps --no-build-isolation -w build-wheel/plain
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --exclude libgomp.so.1 -w dist build-wheel/plain/*.whl

demo: build
	$(RUN) examples/demo.py $(ARGS)

bench: build
	$(RUN) -m bench $(ARGS)

test: build-tests
	$(CTEST)
	$(RUN) -m pytest $(ARGS)

test-wheel: build wheel
	$(RUN) -m pytest -m wheel $(ARGS)

test-slow: build
	$(RUN) -m pytest -m slow $(ARGS)

# ThreadSanitizer cannot see libgomp's barriers, so each call has one thread.
test-threads: $(VENV)
	cmake -B build-threads -G Ninja -DBURNISH_SANITIZE=thread
	cmake --build build-threads --target test_faults
	OMP_NUM_THREADS=1 build-threads/bin/test_faults --gtest_filter='Threads.*'

# With this set, a test that finds no GPU fails where it would have been skipped.
test-gpu: export BURNISH_REQUIRE_GPU = 1
test-gpu: build-tests
	@build/bin/burnish devices | grep ^cuda || { echo "The GPU tests need an NVIDIA GPU, and none was found." >&2; exit 1; }
	$(CTEST)
	$(RUN) -m pytest -m 'gpu and not slow' $(ARGS)

# The tests that are left out spend their time in NVRTC and in oneDNN's other kernels, which are not instrumented.
# LLVM's OpenMP would clear the processor's flags after each region, and then the CPU backend fuses no activation.
test-sanitized: export KMP_INHERIT_FP_CONTROL = false
test-sanitized: build-sanitized/build.ninja
	cmake --build build-sanitized --target cpp_tests
	GTEST_FILTER='-*Compiles*' ctest --test-dir build-sanitized --output-on-failure --no-tests=error -E cpu_

fuzz: build build-sanitized/build.ninja
	cmake --build build-sanitized --target fuzzers
	$(RUN) tests/fuzz/seeds.py build-sanitized/corpus
	tests/fuzz/run build-sanitized $(or $(FUZZ_SECONDS),600) $(FUZZERS)

# clang-tidy reads generated headers, so this builds first.
lint: lint-packages build
	@echo clang-format-19 --dry-run
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	@echo clang-tidy-19 -p build
	@echo $(filter %.cpp,$(CXX_FILES)) | xargs -n 1 -P "$$(nproc)" clang-tidy-19 -p build --quiet

format: lint-packages $(VENV)
	@clang-format-19 -i $(CXX_FILES)
	.venv/bin/ruff format

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

lint-packages:
	@scripts/install-packages $(LINT_PACKAGES)

$(VENV): pyproject.toml scripts/install-venv | packages
	scripts/install-venv
	@touch $@

build/build.ninja: | $(VENV)
	cmake -B build -G Ninja

build-sanitized/build.ninja: | $(VENV)
	@scripts/install-packages $(SANITIZER_PACKAGES)
	CXX=clang++-19 cmake -B build-sanitized -G Ninja -DBURNISH_SANITIZE=address,undefined -DBURNISH_FUZZ=ON
