// A leaky integrate-and-fire neuron in 10 bits. One rising edge of clk is one step.
module lif (
    input  wire              clk,
    input  wire              load,        // take v0 and timer0 in place of a step
    input  wire signed [9:0] v0,
    input  wire        [2:0] timer0,
    input  wire signed [7:0] x,
    input  wire        [2:0] shift,       // v loses v >>> shift in each step
    input  wire signed [9:0] threshold,
    input  wire        [2:0] refractory,  // the steps after a spike with no input and no spike
    output reg  signed [9:0] v,
    output reg         [2:0] timer,
    output reg               spikes
);
    wire               resting = timer != 0;
    wire signed [11:0] drive   = resting ? 8'sd0 : x;
    wire signed [11:0] loss    = v >>> shift;
    wire signed [11:0] sum     = v - loss + drive;
    wire signed [9:0]  h       = sum > 511 ? 511 : sum < -512 ? -512 : sum;
    wire               fire    = !resting && h >= threshold;

    always @(posedge clk)
        if (load) begin
            v      <= v0;
            timer  <= timer0;
            spikes <= 0;
        end else begin
            v      <= fire ? h - threshold : h;
            timer  <= fire ? refractory : resting ? timer - 1 : 0;
            spikes <= fire;
        end
endmodule
