"""The sanitizer: the reference interpreter, watched for what a run on one thread would forgive.

survey.py      what is worked out once from a kernel's code
tensors.py     which tensor a pointer belongs to, and whether it stays inside that tensor's view
ordering.py    which accesses of two programs the atomics put in order
races.py       who last touched each cell of memory, and the races that this shows
deadlock.py    programs that wait for ever
promises.py    `multiple_of`, `max_contiguous` and `max_constancy`, and the signs of scales
doubts.py      follows NaNs, masked-off elements and wrapped indices to memory
outputs.py     outputs that were not filled
launch.py      one launch, which brings these together
"""
