FUZZERS := peer frame client reply log snapshot config import sasl
FUZZ_SECONDS ?= 600
FUZZ_LIMIT = -max_total_time=$(FUZZ_SECONDS)
FUZZ_BUILD := $(BUILD)/fuzz

$(BUILD)/%_fuzz: $(call objects,test/fuzz/%_fuzz.c test/fuzz/fuzz.c) $(BUILD)/test/support.a $(BUILD)/libzab.a
	$(CC) -pthread -fsanitize=fuzzer $(CFLAGS) $(LDFLAGS) $^ -o $@
ifdef FUZZING
$(call objects,$(ZABD_SOURCES)): CPPFLAGS += -Dfopen=fuzz_fopen -Daccess=fuzz_access -Drealpath=fuzz_realpath
endif

.PHONY: fuzz fuzzers test-fuzz
fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) FUZZING=1 CC=clang CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link' \
		$(FUZZERS:%=$(FUZZ_BUILD)/%_fuzz)

fuzz: $(FUZZERS:%=fuzz-%) ## Run each fuzzer for FUZZ_SECONDS; fuzz-peer and the like run one

test-fuzz: FUZZ_LIMIT = -seed=1 -runs=3000
test-fuzz: fuzz ## Run each fuzzer briefly

fuzz-%: fuzzers
	@mkdir -p $(FUZZ_BUILD)/$*
	@FUZZ_CORPUS=$(FUZZ_BUILD)/$* $(FUZZ_BUILD)/$*_fuzz $(FUZZ_LIMIT) -timeout=20 -max_len=16384 \
		-artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/$* >$(FUZZ_BUILD)/$*.log 2>&1 || \
		{ tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(FUZZ_BUILD)/$*.log)"
