import itertools

import pytest

from tritium.tools import LinearLayout

SWIZZLE = LinearLayout.from_bases([("offset", [[1, 0], [2, 0], [1, 1], [2, 2]])], ["column", "row"])


def test_a_swizzle_and_its_inverse():
    for row, column in itertools.product(range(4), repeat=2):
        offset, point = {"offset": row * 4 + (column ^ row)}, {"column": column, "row": row}
        assert SWIZZLE.apply(offset) == point and SWIZZLE.invert().apply(point) == offset
    assert SWIZZLE.compose(SWIZZLE.invert()) == LinearLayout.identity_1d(16, "offset", "offset")


def test_a_product_gives_its_second_factor_the_higher_bits():
    copies = LinearLayout.zeros_1d(2, "lane", "x") * LinearLayout.identity_1d(4, "lane", "x")
    assert [copies.apply({"lane": lane})["x"] for lane in range(8)] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert copies.get_matrix_view() == [[0, 1, 0], [0, 0, 1]]
    assert copies.pseudoinvert().apply({"x": 3}) == {"lane": 6}
    with pytest.raises(ValueError, match="no inverse"):
        copies.invert()
    with pytest.raises(ValueError, match="outside `lane`"):
        copies.apply({"lane": 8})
