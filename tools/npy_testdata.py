"""Write the files that tensor/npy's tests read, with NumPy itself."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent.parent / "tensor" / "npy" / "testdata"


def main() -> None:
    """Save one small array of each kind."""
    cube = np.arange(12).reshape(2, 3, 2)
    arrays = {
        "float32": cube.astype("<f4"),
        "fortran_big_endian": np.asfortranarray(cube.astype(">i2")),
        "complex_big_endian": np.array([1 + 2j, -3j], ">c8"),
        "float16": np.array([0.5, -2], "<f2"),
        "scalar_bool": np.array(True),
        "empty": np.zeros((0, 3), "<i8"),
        "bytes": np.array([b"ab", b"", b"c\0d"]),
        "unicode": np.asfortranarray(np.array([["né", "a"], ["", "😀"]], ">U2")),
        "records": np.zeros(1, [("x", "<f4")]),
    }
    for name, array in arrays.items():
        np.save(FOLDER / name, array)
    with (FOLDER / "version2.npy").open("wb") as file:
        np.lib.format.write_array(file, np.array([7], "u1"), version=(2, 0))


if __name__ == "__main__":
    main()
