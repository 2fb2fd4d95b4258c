"""A script for the iris model of examples/service: named lengths in, a species out."""

import json
from typing import Any, BinaryIO

LENGTHS = ("sepal_length", "sepal_width", "petal_length", "petal_width")
SPECIES = ("setosa", "versicolor", "virginica")


def input_handler(data: BinaryIO, context: Any) -> str:
    """Turn the client's body into TensorFlow Serving's request."""
    flower = json.load(data)
    return json.dumps({"instances": [[flower[name] for name in LENGTHS]]})


def output_handler(response: Any, context: Any) -> tuple[str, str]:
    """Turn TensorFlow Serving's response into the client's."""
    (probabilities,) = response.json()["predictions"]
    probability, species = max(zip(probabilities, SPECIES, strict=True))
    return json.dumps({"species": species, "probability": probability}), "application/json"
