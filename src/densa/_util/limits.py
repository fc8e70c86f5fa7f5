"""The largest inputs that densa accepts. Each is far above real use, and is checked before memory is allocated."""

from densa.errors import InputError

MAX_IMAGE_PIXELS = 250_000_000
MAX_DECOMPRESSED_BYTES = 8 * 2**30
MAX_COMPRESSION_RATIO, RATIO_APPLIES_FROM_BYTES = 500, 256 * 2**20
MAX_ARCHIVE_MEMBERS = 2_000_000
MAX_EMPTY_CELLS, MAX_CELLS_PER_FILLED = 10_000_000, 20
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


def check_unpacking(n_bytes: int, n_stored: int, name: object) -> None:
    check_decompressed_size(n_bytes, name)
    if n_bytes > max(RATIO_APPLIES_FROM_BYTES, MAX_COMPRESSION_RATIO * n_stored):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size, which real data hardly "
            "does. If you trust it, unpack it first."
        )


def check_archive_members(n_members: int, name: object) -> None:
    if n_members > MAX_ARCHIVE_MEMBERS:
        raise InputError(
            f"{name} holds {n_members:,} files, and the limit is {MAX_ARCHIVE_MEMBERS:,}. Unpack it first."
        )


def is_too_empty(n_cells: int, n_filled: int) -> bool:
    return n_cells - n_filled > MAX_EMPTY_CELLS and n_cells > MAX_CELLS_PER_FILLED * n_filled


def check_empty_cells(n_cells: int, n_filled: int, name: object, remedy: str) -> None:
    if is_too_empty(n_cells, n_filled):
        raise InputError(
            f"{name} spans {n_cells:,} cells, nearly all empty, and the limit is {MAX_EMPTY_CELLS:,} empty cells. "
            f"{remedy}."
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
