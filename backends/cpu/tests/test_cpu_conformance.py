from tritium.backends.conformance.testing import conformance_test

test_conformance = conformance_test("cpu")
