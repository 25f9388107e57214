import llvmlite.binding as llvm

from tritium.ir.llvm.bitcode import excerpt


def test_an_excerpt_has_what_its_symbols_call_and_no_more():
    calls = {"unused": "leaf", "top": "middle", "middle": "leaf", "other": "unused"}
    text = 'target triple = "nvptx64-nvidia-cuda"\ndefine i32 @leaf(i32 %x) {\n %y = mul i32 %x, 77\n ret i32 %y\n}\n'
    for name, callee in calls.items():
        text += f"define i32 @{name}(i32 %x) {{\n %y = call i32 @{callee}(i32 %x)\n ret i32 %y\n}}\n"
    module = llvm.parse_bitcode(excerpt(llvm.parse_assembly(text).as_bitcode(), frozenset(["top"])))
    assert {function.name for function in module.functions} == {"top", "middle", "leaf"}
    assert "77" in str(module) and "unreachable" not in str(module)
