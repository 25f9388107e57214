import gc

from tritium.ir.llvm.codegen import parse_alone


def test_a_context_outlives_its_module_in_a_reference_cycle():
    order = []
    module, context = parse_alone("define void @f() { ret void }")
    for name, resource in (("module", module), ("context", context)):
        resource._dispose = lambda name=name: order.append(name)
    module.cycle = module
    del module, context, resource
    gc.collect()
    assert order == ["module", "context"]
