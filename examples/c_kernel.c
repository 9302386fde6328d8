/* The paper's LIF neuron in C, checked through files. It reads one case and prints its result:
 *
 *   cc -o lif examples/c_kernel.c
 *   snnref gen run --format csv --inputs x,beta,threshold
 *   for case in run/cases/[0-9]*; do ./lif < "$case" > "run/results/$(basename "$case")"; done
 *   snnref verify run
 */
#include <stdio.h>

enum { MAX_SAMPLES = 2048, MAX_NEURONS = 8192 };
static float potential[MAX_SAMPLES][MAX_NEURONS];

int main(void) {
  unsigned step, sample, neuron;
  float x, beta, threshold;

  if (scanf("%*s") == EOF) return 1; /* step,sample,neuron,x,beta,threshold */
  puts("step,sample,neuron,v,spikes");
  while (scanf("%u,%u,%u,%f,%f,%f", &step, &sample, &neuron, &x, &beta, &threshold) == 6) {
    if (sample >= MAX_SAMPLES || neuron >= MAX_NEURONS) return 1;
    float *v = &potential[sample][neuron];
    float reset = step > 0 && *v > threshold ? threshold : 0.0f;
    *v = beta * *v + x - reset;
    /* Nine digits tell any two floats apart. */
    printf("%u,%u,%u,%.9g,%d\n", step, sample, neuron, *v, *v > threshold);
  }
  return !feof(stdin);
}
