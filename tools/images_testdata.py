"""Write the files that tensor/images' tests read: one flat colour in each format and mode, and a turned ramp."""

from pathlib import Path

from PIL import ExifTags, Image

FOLDER = Path(__file__).parent.parent / "tensor" / "images" / "testdata"
SIZE = (6, 4)


def main() -> None:
    """Save them with Pillow."""
    rgb = Image.new("RGB", SIZE, (204, 102, 51))
    transparent = Image.new("RGBA", SIZE, (204, 102, 51, 0))
    rgb.save(FOLDER / "rgb.jpg", quality=100)
    rgb.convert("CMYK").save(FOLDER / "cmyk.jpg", quality=100)
    rgb.convert("L").save(FOLDER / "grey.jpg", quality=100)
    rgb.quantize(2).save(FOLDER / "palette.png", transparency=0)
    transparent.save(FOLDER / "transparent.png")
    Image.new("I;16", SIZE, 1000).save(FOLDER / "grey16.png")
    rgb.save(FOLDER / "lossy.webp", quality=100)
    transparent.save(FOLDER / "lossy_transparent.webp", quality=100, exact=True)
    transparent.save(FOLDER / "lossless.webp", lossless=True, exact=True)
    ramp, exif = Image.frombytes("L", (3, 2), bytes(range(0, 240, 40))), Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "camera", 6
    for suffix in "jpg", "png", "webp":
        ramp.save(FOLDER / f"turned.{suffix}", exif=exif, quality=100, lossless=True)


if __name__ == "__main__":
    main()
