BENCH := $(addprefix $(BUILD)/test/bench/,load zab_proposer raft_proposer local_read)
PARTS ?= compare scale soak

$(BUILD)/test/bench/load: $(call objects,test/bench/link.c)
$(BUILD)/test/bench/raft_proposer: LDLIBS += -lraft -luv
$(BENCH): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libzab.a $(LDLIBS) -o $@

.PHONY: bench
bench: all $(BENCH) ## Measure against ZooKeeper and libraft, and at scale; PARTS picks some
	@ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) -B test/bench/bench.py $(PARTS)
