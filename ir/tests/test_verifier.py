import pytest

from tritium.ir.core import VerifyError
from tritium.ir.core.types import f32
from tritium.ir.core.verifier import verify_if_changed
from tritium.ir.text import parse

TEXT = """
tt.func public @kernel(%x: i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.muli %a, %x : i32
  tt.return
}
"""

EDITS = {
    "operand": lambda add, multiply: add.map_operands(lambda _: multiply.result),
    "order": lambda add, multiply: multiply.move_before(add),
    "removal": lambda add, multiply: add.detach(),
    "result's type": lambda add, multiply: setattr(add.result, "type", f32),
    "argument's type": lambda add, multiply: setattr(add.operands[0], "type", f32),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_verified_module_is_verified_again_after_an_edit(edit):
    module = parse(TEXT)
    verify_if_changed(module)
    _, add, multiply, _ = module.body.walk()
    EDITS[edit](add, multiply)
    for _ in range(2):
        with pytest.raises(VerifyError):
            verify_if_changed(module)
