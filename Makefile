# `make help` lists the targets. CC, CFLAGS, CPPFLAGS and LDFLAGS are honoured, and V=1 shows commands.
ifneq ($(V),1)
MAKEFLAGS += --silent --no-print-directory
endif

BUILD ?= build
CFLAGS ?= -O2 -g
# Debian's Python, which sees Debian's kazoo.
PYTHON ?= /usr/bin/python3

VERSION := $(shell sed -n 's/^.define ZAB_VERSION "\(.*\)"/\1/p' include/zab/common.h)
# The numbers that a break of the ABI raises: the first, or before 1.0 the first two.
ABI := $(basename $(if $(filter 0.%,$(VERSION)),$(VERSION),$(basename $(VERSION))))
SONAME := libzab.so.$(ABI)
# Each is built from examples/NAME/*.c, and installed with the man page examples/NAME/NAME.1.in.
PROGRAMS := zabd zabctl

# TLS=openssl gives the programs TLS. The libraries never need more than libc.
TLS ?= none
TLS_SOURCES_none := examples/tls/none.c
TLS_SOURCES_openssl := $(filter-out $(TLS_SOURCES_none),$(wildcard examples/tls/*.c))
TLS_LIBS_openssl := -lssl -lcrypto
ifeq ($(TLS_SOURCES_$(TLS)),)
$(error TLS must be openssl or none, not "$(TLS)")
endif

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef -Wvla -Wcast-qual -Wwrite-strings
# A 32-bit target must ask for 64-bit file offsets and times. gcc's notes on its ABI concern
# only private structs.
IS_64_BIT := $(filter __LP64__,$(shell $(CC) $(CFLAGS) -dM -E -xc /dev/null))
LANGUAGE := -std=c11 -D_GNU_SOURCE -pthread -Iinclude -I. \
	$(if $(IS_64_BIT),,-D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -Wno-psabi)
SANITIZERS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
CHECK_LIBS = $(shell pkg-config --libs check)

find = $(sort $(shell find $(wildcard $(1)) /dev/null -name '$(2)'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

LIBRARY_SOURCES := $(call find,zab tree log net test/kit,*.c)
EXAMPLE_SOURCES := $(wildcard examples/*.c)
ZABD_SOURCES := $(wildcard examples/zabd/*.c)
PRODUCT_SOURCES := $(LIBRARY_SOURCES) $(EXAMPLE_SOURCES) \
	$(wildcard $(PROGRAMS:%=examples/%/*.c) examples/tls/*.c)
TEST_SOURCES := $(call find,test/unit test/sim,*_test.c)
THREADED := net/node/* net/io/loop net/peer/tcp net/zookeeper/server/listener \
	net/zookeeper/client/node net/zookeeper/client/native net/zookeeper/client/cache log/folder \
	tree/recipes/threaded_* tree/replica/call tree/session/contract
# What tests share. zabd's parts are here so that they can be tested.
SUPPORT_SOURCES := $(filter-out %_test.c %/main.c,$(call find,test/unit test/sim,*.c) $(ZABD_SOURCES)) \
	$(TLS_SOURCES_none)
C_FILES := $(call find,include zab tree log net examples test,*.[ch])

INSTALLED := $(addprefix $(BUILD)/,libzab.a libzab.so $(PROGRAMS))
EXAMPLES := $(EXAMPLE_SOURCES:%.c=$(BUILD)/%)
TESTS := $(TEST_SOURCES:%.c=$(BUILD)/%)
# What test/interop/test_remote.py runs.
REMOTE_TESTS := $(BUILD)/test/interop/remote_client \
	$(filter $(BUILD)/test/unit/tree/recipes/threaded_% %/session/contract_test,$(TESTS))
# What test/interop/test_tls.py runs: the programs with TLS, beside those without it.
TLS_TESTS := $(addprefix $(BUILD)/test/tls/,$(PROGRAMS) host)
# What test/interop/test_slow_levels.py runs: the programs of a made-up next release.
NEXT_RELEASE := $(addprefix $(BUILD)/test/next/,$(PROGRAMS))

# What test/interop/test_guest.py runs, and what test_vendoring.py links with the amalgamation.
GUEST := $(BUILD)/test/guest
VENDORED_TESTS := $(patsubst %,$(BUILD)/test/unit/%_test,tree/session/contract \
	tree/recipes/threaded_view tree/recipes/threaded_claim)

.PHONY: FORCE all help demo deps test test-c test-sanitized test-threads coverage test-interop test-slow test-kubernetes differential sim mutants torture lint format clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(INSTALLED) $(EXAMPLES) ## Build the libraries, the programs and the examples

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | awk -F'|' '{ printf "%-16s %s\n", $$1, $$2 }'

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/libzab.a: $(call objects,$(LIBRARY_SOURCES))
$(BUILD)/test/support.a: $(call objects,$(SUPPORT_SOURCES))
$(BUILD)/libzab.a $(BUILD)/test/support.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

# It is never unloaded, since a look-up of a name may outlive its node.
$(BUILD)/libzab.so: $(call objects,$(LIBRARY_SOURCES))
	$(CC) -shared -pthread -Wl,-z,defs -Wl,-z,nodelete -Wl,-soname,$(SONAME) $(CFLAGS) $(LDFLAGS) $^ -o $@
	@ln -sf libzab.so $(BUILD)/$(SONAME)

# It is rewritten only when the choice changes, and the programs are then linked again.
$(BUILD)/tls-choice: $(if $(filter $(TLS),$(shell cat $(BUILD)/tls-choice 2>/dev/null)),,FORCE)
	@mkdir -p $(@D)
	@echo $(TLS) >$@

$(foreach name,$(PROGRAMS),$(eval \
	$(addsuffix /$(name),$(BUILD) $(BUILD)/test/tls $(BUILD)/test/next): \
	$(call objects,$(call find,examples/$(name),*.c))))
$(PROGRAMS:%=$(BUILD)/%): $(call objects,$(TLS_SOURCES_$(TLS))) $(BUILD)/libzab.a $(BUILD)/tls-choice
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libzab.a $(TLS_LIBS_$(TLS)) -o $@

$(BUILD)/test/tls/host: $(call objects,test/interop/tls_host.c)
$(TLS_TESTS): $(call objects,$(TLS_SOURCES_openssl)) $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libzab.a $(TLS_LIBS_openssl) -o $@

$(NEXT_RELEASE): $(call objects,test/interop/next_level.c $(TLS_SOURCES_none)) $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libzab.a -o $@

$(BUILD)/test/interop/remote_client: $(call objects,test/interop/remote_client.c) $(BUILD)/libzab.a
$(GUEST): $(call objects,$(wildcard test/interop/guest/*.c)) $(BUILD)/libzab.a
$(BUILD)/test/interop/remote_client $(GUEST):
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ -o $@

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ -o $@

$(BUILD)/test/%_test: $(BUILD)/obj/test/%_test.o $(BUILD)/test/support.a $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) -o $@

$(BUILD)/test/unit/zab/base/aead_test: CHECK_LIBS += -lcrypto

$(BUILD)/test/sim/sim: $(call objects,test/sim/main.c) $(BUILD)/test/support.a $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ -o $@

demo: all ## Start three members, kill the leader and show the take-over
	@sh examples/demo.sh $(BUILD)

deps: ## Install the packages that the tests and linters need
	@sh .ci/install-packages

# In a recipe, so that `make -j deps test` installs before it builds. test-interop and test-slow
# mostly wait, so they start first.
test: $(filter deps,$(MAKECMDGOALS)) ## Run every test
	$(MAKE) all $(REMOTE_TESTS) $(TLS_TESTS) $(GUEST) $(VENDORED_TESTS) $(NEXT_RELEASE)
	$(MAKE) SEEDS=2000 test-interop test-slow test-sanitized test-threads test-fuzz test-c sim

test-c: $(TESTS) ## Run the unit tests and the simulated ensembles
	@for program in $^; do $$program || exit 1; done

test-sanitized: ## Run them under AddressSanitizer and UndefinedBehaviorSanitizer
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZERS)' test-c

test-threads: ## Run the tests of the threaded API under ThreadSanitizer
	$(MAKE) BUILD=$(BUILD)/threads CFLAGS='-O1 -g1 -fsanitize=thread' test-c \
		TEST_SOURCES='$(wildcard $(THREADED:%=test/unit/%_test.c))'

coverage: ## Show the share of lines that the C tests run
	rm -f $(call find,$(BUILD)/coverage,*.gcda)
	$(MAKE) BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-O0 --coverage' test-c
	@$(PYTHON) test/unit/line_coverage.py $(BUILD)/coverage

test-interop: all $(REMOTE_TESTS) $(TLS_TESTS) $(GUEST) $(VENDORED_TESTS) ## Run real processes against ZooKeeper's clients
	ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider test/interop \
		--ignore-glob='*/test_slow_*'

test-slow: all $(NEXT_RELEASE) ## Run real processes on slow disks, slow links and wrong clocks, several tests at once
	ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider -n 4 \
		test/interop/test_slow_*.py

test-kubernetes: ## Try the StatefulSet on etcd, kube-apiserver and kube-controller-manager from PATH
	$(PYTHON) -m pytest -q -p no:cacheprovider test/interop/control_plane.py

REQUESTS ?= 1000000
differential: $(BUILD)/zabd ## Compare zabd with ZooKeeper on REQUESTS random requests; SEED=n picks them
	ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) test/interop/differential.py --requests $(REQUESTS) \
		$(if $(SEED),--seed $(SEED))

SEEDS ?= 100000
sim: $(BUILD)/test/sim/sim ## Run SEEDS simulations under faults, or replay SEED=n with its trace
	@$< $(if $(SEED),--seed $(SEED),--count $(SEEDS))

SCRIPTS := $(sort $(shell sed -n 's/^scripted = "\(.*\)"/\1/p' test/sim/mutants.toml))
SCRIPTED := $(subst /sim/../,/,$(SCRIPTS:%=$(BUILD)/test/sim/%_test))
mutants: $(BUILD)/test/sim/sim $(SCRIPTED) ## Plant bugs one at a time, and require the simulator to catch each
	@for program in $(SCRIPTED); do $$program || exit 1; done
	@$(PYTHON) test/sim/mutants.py $(BUILD) 5000 $(CC) $(LANGUAGE) $(CFLAGS)

TORTURE_SECONDS ?= 180
torture: $(BUILD)/zabd ## Run zabd under faults for TORTURE_SECONDS and check the history; SEED=n picks them
	ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider \
		test/interop/test_checker.py test/interop/test_disks.py
	ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) test/interop/torture.py --seconds $(TORTURE_SECONDS) \
		$(if $(SEED),--seed $(SEED))

include .packaging/packaging.mk test/fuzz/fuzz.mk test/bench/bench.mk

# Steps of the static analyzer in each function. Its own default, 225000, takes four times as long.
ANALYZER_STEPS ?= 40000
TIDIED := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES))
	@mkdir -p $(@D)
	clang-tidy --quiet $< -- $(LANGUAGE) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)
	@touch $@

lint: $(TIDIED) $(call objects,$(PRODUCT_SOURCES)) ## Check format, warnings, scripts and layout
	clang-format --dry-run --Werror $(C_FILES)
	gcc $(LANGUAGE) $(WARNINGS) -Werror -fsyntax-only $(PRODUCT_SOURCES)
	clang $(LANGUAGE) $(WARNINGS) -Werror -fsyntax-only $(PRODUCT_SOURCES)
	shellcheck .ci/* $(call find,include examples test,*.sh)
	mandoc -T lint -W warning $(call find,examples,*.1.in)
	$(PYTHON) -m flake8 --max-line-length 100 test .packaging
	$(PYTHON) test/layout.py $(BUILD)/obj

format: ## Format all C
	clang-format -i $(C_FILES)

clean: ## Remove all that was built
	rm -rf $(BUILD)

-include $(call find,$(BUILD)/obj,*.d)
