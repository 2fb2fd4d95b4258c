"""Record an image classifier's answers in TensorFlow, for internal/cmd/agreement to compare runnel's with.

    python -m tools.answers MODEL PHOTOS OUT

MODEL is like the one from tools.resnet50: it takes "image" and gives "probabilities".
PHOTOS is a folder of JPEG files whose names start with their class, as in 008_hen.jpg. OUT gets
names.npy, pixels.npy (uint8, as TensorFlow decoded them and cut them to size) and scores.npy.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf


def _pixels(photo: Path, size: list[int]) -> np.ndarray:
    image = tf.io.decode_jpeg(photo.read_bytes(), channels=3, dct_method="INTEGER_ACCURATE").numpy()
    if list(image.shape[:2]) == size:
        return image
    return np.round(tf.keras.preprocessing.image.smart_resize(image, size)).astype(np.uint8)


def main() -> None:
    """Run the model on one photo at a time."""
    parser = argparse.ArgumentParser(prog="python -m tools.answers", description=__doc__)
    for name in ("model", "photos", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    photos = sorted(args.photos.glob("[0-9]*_*.jp*g"))
    if not photos:
        parser.error(f"{args.photos} has no photo named like 008_hen.jpg")

    model = tf.saved_model.load(str(args.model))
    serve = model.signatures["serving_default"]
    ((key, spec),) = serve.structured_input_signature[1].items()
    pixels = np.stack([_pixels(photo, spec.shape.as_list()[1:3]) for photo in photos])
    scores = [tf.nest.flatten(serve(**{key: tf.cast(image[None], tf.float32)}))[0][0] for image in pixels]

    args.out.mkdir(parents=True, exist_ok=True)
    np.save(args.out / "names.npy", [photo.name for photo in photos])
    np.save(args.out / "pixels.npy", pixels)
    np.save(args.out / "scores.npy", np.stack(scores))


if __name__ == "__main__":
    main()
