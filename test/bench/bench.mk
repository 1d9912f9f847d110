BENCH := $(addprefix $(BUILD)/test/bench/,load idle_server zab_proposer raft_proposer embedded/main)
PARTS ?= compare turns flat scale soak

$(BUILD)/test/bench/load $(BUILD)/test/bench/idle_server: $(call objects,test/bench/link.c)
$(BUILD)/test/bench/embedded/main: $(call objects,$(wildcard test/bench/embedded/*.c))
$(BUILD)/test/bench/raft_proposer: LDLIBS += -lraft -luv
$(BENCH): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libzab.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libzab.a $(LDLIBS) -o $@

.PHONY: bench
bench: $(PROGRAMS:%=$(BUILD)/%) $(BENCH) ## Measure speed, turns and scale; takes PARTS, ROWS=text, QUICK=1 and PUBLISH=1
	@ZAB_BUILD=$(abspath $(BUILD)) $(PYTHON) -B test/bench/bench.py $(PARTS) --rows "$(ROWS)" \
		$(if $(QUICK),--quick) $(if $(PUBLISH),--publish)
