"""`triton._C.libtriton.ir`, as far as `torch.compile` uses it. Tritium's IR needs no context, and is `tritium.ir`."""

from types import SimpleNamespace

libtriton = SimpleNamespace(ir=SimpleNamespace(context=object, load_dialects=lambda context: None))
