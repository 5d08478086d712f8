"""The tokens of one sequence: sampled, forced by the grammar, drafted or steered to an ending."""
