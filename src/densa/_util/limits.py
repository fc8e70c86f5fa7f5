"""The largest inputs that densa accepts. Each is far above real use, and is checked before memory is allocated."""

from densa.errors import InputError

MAX_IMAGE_PIXELS = 250_000_000
MAX_DECOMPRESSED_BYTES = 8 * 2**30
MAX_CLASSES = 20_000
MAX_PARAMETERS = 1_000_000_000


def check_image_pixels(n_pixels: int, name: object) -> None:
    if n_pixels > MAX_IMAGE_PIXELS:
        raise InputError(f"{name} has {n_pixels:,} pixels, and the limit is {MAX_IMAGE_PIXELS:,}. Make it smaller.")


def check_decompressed_size(n_bytes: int, name: object) -> None:
    if n_bytes > MAX_DECOMPRESSED_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_DECOMPRESSED_BYTES / 2**30:.3g} GiB. "
            "Use a part of it, or save the numbers as a .npy file, which is never loaded whole."
        )


def check_classes(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"The labels have {n_classes:,} different values, and the limit is {MAX_CLASSES:,} classes. "
            "Check that the target is the right column, or use regression if it holds amounts."
        )


def check_parameters(n_parameters: int) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"The network would have {n_parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Use narrower hidden layers or fewer inputs."
        )
