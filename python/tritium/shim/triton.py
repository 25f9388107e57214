"""What `import triton` finds in a child of a process that has called `tritium.install()`."""

from tritium.alias import alias

alias()
