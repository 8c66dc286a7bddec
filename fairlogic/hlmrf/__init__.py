"""Hinge-loss Markov random fields: grounding, MAP inference, and requirements as constraints."""
