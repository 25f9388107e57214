from tritium.backends.conformance.testing import conformance_test

test_sm90 = conformance_test("cuda:90", simulate=True)
test_sm80 = conformance_test("cuda:80", simulate=True, groups=("attention", "descriptors"))
