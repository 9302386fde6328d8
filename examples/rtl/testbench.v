// Runs every row of the vectors that `snnref gen --format hex` wrote, and prints a line for each.
// With +waves it also writes a waveform, in which valid marks the edges that are steps.
module testbench;
    `include "vectors.vh"

    reg clk = 0, load = 0;
    wire valid = !load;
    wire signed [9:0] v;
    wire [2:0] timer;
    wire spikes;
    integer row = 0, results;

    lif neuron (
        .clk(clk), .load(load), .v0(v0_rows[row]), .timer0(timer0_rows[row]), .x(x_rows[row]),
        .shift(shift_rows[row]), .threshold({1'b0, threshold_rows[row]}),
        .refractory(refractory_rows[row]), .v(v), .timer(timer), .spikes(spikes)
    );

    task cycle;
        begin
            #1 clk = 1;
            #1 clk = 0;
        end
    endtask

    initial begin
        if ($test$plusargs("waves")) begin
            $dumpfile("waves.vcd");
            $dumpvars(0, clk, valid, v, timer, spikes);
        end
        results = $fopen("results.hex");
        $fdisplay(results, "spikes v timer");
        for (row = 0; row < ROWS; row = row + 1) begin
            load = first_rows[row];
            if (load) cycle;
            load = 0;
            cycle;
            $fdisplay(results, "%h %h %h", spikes, v, timer);
        end
        $fclose(results);
        $finish;
    end
endmodule
