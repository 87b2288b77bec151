"""Pictures, in a size and form that every provider accepts."""

import io

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Those of a page or a tool's result that are shown as pictures."""
LARGEST_FILE = 30 * 1024 * 1024
MOST_PIXELS = 80_000_000
LONGEST_SIDE = 1568
LARGEST_UNCHANGED = 1024 * 1024


def for_model(data: bytes) -> tuple[bytes, str]:
    """Returns a picture, shrunk if need be, and its media type.

    It is always decoded, since a broken one would spoil every later request.
    """
    from PIL import Image, ImageOps

    if len(data) > LARGEST_FILE:
        raise ClawbusError(tr("The picture is larger than 30 MiB."))
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise ClawbusError(tr("The picture has more than 80 million pixels."))
            opened.load()
            is_small = max(opened.size) <= LONGEST_SIDE and len(data) <= LARGEST_UNCHANGED
            if is_small and opened.format in ("PNG", "JPEG") and not opened.getexif():
                return data, f"image/{opened.format.lower()}"
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise ClawbusError(
            tr("The picture is damaged, or is none of: {formats}.", formats=", ".join(FORMATS))
        ) from None
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    flat.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return encoded.getvalue(), "image/jpeg"
