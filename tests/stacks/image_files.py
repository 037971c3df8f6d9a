"""Small image datasets on disk, in the layouts that projects keep them in."""

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from tests.stacks.parts import ROWS

CLASSES = ("cat", "dog", "owl")


def photos():
    """Crops of the photograph that comes with matplotlib, of different sizes and shapes."""
    with get_sample_data("grace_hopper.jpg") as file:
        whole = Image.open(file).convert("RGB")
    for row in range(ROWS):
        left, top = 4 * row, 37 * row % 290
        crop = whole.crop((left, top, left + 300, top + 300))
        yield crop.resize((40 + row % 5 * 4, 40 + row % 7 * 4))


def write_class_folders(folder):
    root = folder / "train"
    for row, photo in enumerate(photos()):
        class_folder = root / CLASSES[row % len(CLASSES)]
        class_folder.mkdir(parents=True, exist_ok=True)
        photo.save(class_folder / f"{row:03d}.jpg")
    return root


def write_images_and_masks(folder):
    """Pairs of paths. A mask's classes are the dark, middle and light parts of its image."""
    pairs = []
    for row, photo in enumerate(photos()):
        image_path, mask_path = folder / f"{row:03d}.jpg", folder / f"{row:03d}_mask.png"
        grey = np.array(photo.convert("L"))
        mask = np.digitize(grey, np.quantile(grey, [1 / 3, 2 / 3]))
        photo.save(image_path)
        Image.fromarray(mask.astype(np.uint8)).save(mask_path)
        pairs.append((str(image_path), str(mask_path)))
    return pairs


def write_hdf5(folder):
    import h5py

    path = folder / "train.h5"
    # HDF5 refuses to overwrite a file that an earlier loader still has open.
    if not path.exists():
        with h5py.File(path, "w") as file:
            images = np.stack([photo.resize((32, 32)) for photo in photos()])
            file.create_dataset("images", data=images, chunks=(1, 32, 32, 3), compression="gzip")
            file.create_dataset("labels", data=np.arange(ROWS) % len(CLASSES))
    return path
