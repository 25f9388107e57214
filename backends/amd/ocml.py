"""The names that ocml, AMD's math library, has for libdevice's functions."""

_SAME = """
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh cospi erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fdim
    fmod hypot ilogb j0 j1 lgamma log log10 log1p log2 logb nextafter pow rcbrt remainder rhypot rsqrt sin sinh sinpi
    tan tanh tgamma y0 y1
""".split()

OCML_NAMES = {name: name for name in _SAME} | {
    "powi": "pown", "normcdf": "ncdf", "normcdfinv": "ncdfinv", "cyl_bessel_i0": "i0", "cyl_bessel_i1": "i1",
    "norm3d": "len3", "norm4d": "len4", "rnorm3d": "rlen3", "rnorm4d": "rlen4",
}  # fmt: skip


def ocml_symbol(name: str) -> str:
    """`__ocml_ncdf_f32` for `normcdff`; empty if ocml has no such function."""
    name = name.removeprefix("fast_")
    if name in OCML_NAMES:
        return f"__ocml_{OCML_NAMES[name]}_f64"
    return f"__ocml_{OCML_NAMES[name[:-1]]}_f32" if name[:-1] in OCML_NAMES else ""
