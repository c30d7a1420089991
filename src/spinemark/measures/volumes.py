"""The volume of a vertebral body, from its mask."""

from spinemark.core.masks import BodyMask


def body_volume_ml(mask: BodyMask) -> float | None:
    """The volume without the posterior elements. None if the image cuts the body, or does not span it."""
    return None if mask.is_body_cut else round(mask.vertebral_body.volume_ml, 1)
