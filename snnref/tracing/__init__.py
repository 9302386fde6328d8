"""A neuron's step as a graph: how it is traced, differentiated and stored. It has no bounds."""
