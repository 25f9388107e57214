from benchmarks.amd_code import measure

STEP = ["buffer_load_dwordx4 v[0:3], v4, s[0:3], 0 offen", "s_waitcnt vmcnt(0)", "s_barrier"]
PRODUCT = ["v_mfma_f32_32x32x8_f16 v[8:23], v[0:1], v[2:3], v[8:23]"]


def kernel(body, is_loop=True):
    note = " ; =>This Inner Loop Header: Depth=1" if is_loop else ""
    lines = "".join(f"\t{line}\n" for line in body)
    return f".LBB0_1:{note}\n{lines}; %bb.2:\n\ts_endpgm\n  .vgpr_count: 24\n  .vgpr_spill_count: 0\n"


def test_an_unrolled_loop_is_no_longer_for_that():
    own, peer = measure(kernel(STEP + PRODUCT), kernel(4 * (STEP + PRODUCT)))
    assert own == peer and (own.loop, own.barriers, own.full_waits) == (16, 4, 4)


def test_repeated_products_are_no_unrolling():
    own, peer = measure(kernel(STEP + PRODUCT), kernel(STEP + 2 * PRODUCT))
    assert (own.loop, peer.loop) == (4, 5) and peer.shortfalls(own) == ["longer loop", "more matrix instructions"]


def test_half_as_much_work_again_is_no_unrolling():
    assert [code.loop for code in measure(kernel(2 * (STEP + PRODUCT)), kernel(3 * (STEP + PRODUCT)))] == [8, 12]


def test_a_loop_for_the_iterations_that_are_left_shows_the_unrolling():
    own = kernel(3 * (STEP + PRODUCT)) + kernel(STEP + PRODUCT).replace("BB0_1", "BB0_3")
    assert [code.loop for code in measure(own, kernel(2 * (STEP + PRODUCT)))] == [24, 24]


def test_whole_kernels_are_compared_if_one_has_no_loop():
    assert [code.loop for code in measure(kernel(STEP), kernel(2 * STEP, is_loop=False))] == [4, 7]
