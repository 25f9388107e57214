"""`tl.extra.ascend`, or `tl.extra.cann`: what only Ascend has, under the names that triton-ascend gives it."""

from tritium.backends.ascend.language import extension
from tritium.backends.ascend.language.extension import *  # noqa: F403

__all__ = ["extension", *extension.__all__]
