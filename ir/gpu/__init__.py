"""The tile IR on a GPU: who holds which element, what passes through shared memory, and when threads meet."""
