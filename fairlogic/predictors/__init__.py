"""The Predictor protocol, its adapters, and what a model's answers mean."""
