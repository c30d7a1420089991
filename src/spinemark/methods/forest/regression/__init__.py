"""The CT paper's baseline: a regression forest, refined by a hidden Markov model of shape and appearance."""
