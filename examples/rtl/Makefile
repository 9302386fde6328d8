# Check lif.v against model.py with Icarus Verilog:  make -C examples/rtl
SNNREF ?= snnref
DESIGN ?= lif.v
RUN ?= build

.PHONY: check
check: $(RUN)/manifest.json
	rm -f $(RUN)/results.hex
	iverilog -I $(RUN) -o $(RUN)/simulation testbench.v $(DESIGN)
	cd $(RUN) && vvp -n simulation
	$(SNNREF) verify $(RUN)

$(RUN)/manifest.json: model.py
	$(SNNREF) gen $(RUN) --neuron model.py:lif --format hex
