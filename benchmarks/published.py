"""The papers' tables and trained networks, from a folder of NAME.domain.json and models/NAME.npz."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Published:
    folder: Path
    name: str

    @property
    def domain(self) -> dict:
        return json.loads((self.folder / f"{self.name}.domain.json").read_text())

    @property
    def rows(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / self.domain["data"])

    @property
    def header(self) -> str:
        """The network's inputs and their published bounds, in the rule language."""
        columns = self.domain["columns"]
        lines = ["model favourable 1 inputs " + ", ".join(f"`{found['column']}`" for found in columns)]
        for found in columns:
            kind = int if found.get("integer", True) else float
            lines.append(f"assume `{found['column']}` in {kind(found['low'])}..{kind(found['high'])}")
        return "\n".join(lines) + "\n"

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray, str]]:
        arrays = np.load(self.folder / "models" / f"{self.name}.npz")
        layers = json.loads((self.folder / "models" / f"{self.name}.json").read_text())["layers"]
        return [(arrays[layer["weights"]], arrays[layer["bias"]], layer["activation"]) for layer in layers]

    def in_keras(self):
        import keras

        layers = self._layers()
        dense = [keras.layers.Dense(len(bias), activation) for _, bias, activation in layers]
        model = keras.Sequential([keras.Input((len(layers[0][0]),)), *dense])
        model.set_weights([array for layer in layers for array in layer[:2]])
        return model

    def in_torch(self):
        import torch

        steps = {"relu": torch.nn.ReLU(), "sigmoid": torch.nn.Sigmoid(), "softmax": torch.nn.Softmax(1)}
        modules = []
        for weights, bias, activation in self._layers():
            linear = torch.nn.Linear(*weights.shape)
            linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
            modules += [linear, steps[activation]]
        return torch.nn.Sequential(*modules)
