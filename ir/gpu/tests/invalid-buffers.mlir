// RUN: triton-opt --split-input-file --verify-diagnostics %s

// What is no buffer, views that leave theirs, and the rules that follow a buffer through loops.

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{layout needs an offset for each of 6 index bits}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 3]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{layout puts two elements in one place}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32], padding = [[24, 1]]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{layout needs intervals that are powers of two}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32], blocks = [32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1, blocks = 2>} {
  tt.func public @kernel() {
    // expected-error @+1 {{layout gives an offset to a bit that selects the block}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 0, 0], blocks = [48]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1, blocks = 2>} {
  tt.func public @kernel() {
    // expected-error @+1 {{layout leaves some elements to no block}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32], blocks = [0]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{is not spread over the kernel's 1 blocks}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>, slots = 0>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{gives a buffer without slots}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>, slots = 2>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{needs one slot}}
    %part = ttg.slice %buffer {starts = array<i32: 0>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{needs a start and a size for each dimension}}
    %part = ttg.slice %buffer {starts = array<i32: 0, 0>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{needs sizes that are powers of two}}
    %part = ttg.slice %buffer {starts = array<i32: 0>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [48], offsets = [1, 2, 4, 8, 16]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{needs starts that are multiples of its sizes}}
    %part = ttg.slice %buffer {starts = array<i32: 8>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [16], offsets = [1, 2, 4, 8]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{reaches beyond its buffer}}
    %part = ttg.slice %buffer {starts = array<i32: 64>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [16], offsets = [1, 2, 4, 8]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{must give !ttg.buffer<16xi32}}
    %part = ttg.slice %buffer {starts = array<i32: 0>} : !BufferType<scalar = i32, placement = #SharedLayout<shape = [16], offsets = [8, 4, 2, 1]>>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16], blocks = [32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1, blocks = 2>} {
  tt.func public @kernel() {
    // expected-error @+1 {{must give each block a part}}
    %buffer = ttg.local_alloc : !buffer
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
!upper = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16], origin = 32>>
!lower = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    %part = ttg.slice %buffer {starts = array<i32: 32>} : !upper
    // expected-error @+1 {{must keep the places of a slice's elements}}
    %other = ttg.reinterpret %part : !lower
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
!padded = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32], padding = [[32, 1]]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{reaches beyond its buffer}}
    %other = ttg.reinterpret %buffer : !padded
    tt.return
  }
}

// -----

#layout = #Layout<shape = [64], registers = [32], lanes = [1, 2, 4, 8, 16], warps = []>
!tile = tensor<64xi32, #layout>
!pointers = tensor<64x!tt.ptr<i32>, #layout>
!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32], padding = [[32, 4]]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel(%base: !tt.ptr<i32>) {
    %x = arith.constant dense<1> : !tile
    %p = tt.splat %base : !tt.ptr<i32> -> !pointers
    %buffer = ttg.local_alloc : !buffer
    // expected-error @+1 {{cannot take a buffer that is padded, sliced or spread}}
    ttg.async_copy %p, %buffer {ttg.access = #AccessFacts<>}
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  // expected-error @+1 {{gives a buffer that nothing allocated}}
  tt.func public @kernel(%buffer: !buffer) {
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    %buffer = ttg.local_alloc : !buffer
    %last = scf.for %i = %n to %n step %n iter_args(%carried = %buffer) -> (!buffer) : i32 {
      // expected-error @+1 {{is carried round the loop that it is in}}
      %next = ttg.local_alloc : !buffer
      scf.yield %next : !buffer
    }
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    %x = arith.constant dense<1> : tensor<64xi32>
    %buffer = ttg.local_alloc : !buffer
    %fixed = ttg.local_alloc src %x : !buffer
    %last = scf.for %i = %n to %n step %n iter_args(%carried = %buffer) -> (!buffer) : i32 {
      // expected-error @+1 {{needs a managed buffer}}
      ttg.local_store %x, %carried
      scf.yield %fixed : !buffer
    }
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    %buffer = ttg.local_alloc : !buffer
    %last = scf.for %i = %n to %n step %n iter_args(%carried = %buffer) -> (!buffer) : i32 {
      scf.yield %carried : !buffer
    }
    ttg.local_dealloc %buffer
    // expected-error @+1 {{uses a buffer after its ttg.local_dealloc}}
    %y = ttg.local_load %last : tensor<64xi32>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    %buffer = ttg.local_alloc : !buffer
    scf.for %i = %n to %n step %n : i32 {
      // expected-error @+1 {{ends, in a loop, a buffer that was allocated before it}}
      ttg.local_dealloc %buffer
    }
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i32, %base: !tt.ptr<i32>) {
    %p = tt.splat %base : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
    %buffer = ttg.local_alloc : !buffer
    %last = scf.for %i = %n to %n step %n iter_args(%carried = %buffer) -> (!buffer) : i32 {
      ttg.async_copy %p, %carried {ttg.access = #AccessFacts<>}
      scf.yield %carried : !buffer
    }
    // expected-error @+1 {{in a slot that no wait gave}}
    %y = ttg.local_load %last : tensor<64xi32>
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
!tile = tensor<64xi32, #Layout<shape = [64], registers = [32], lanes = [1, 2, 4, 8, 16], warps = []>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 256>} {
  tt.func public @kernel(%n: i32) {
    %buffer = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 256>} : !buffer
    %last = scf.for %i = %n to %n step %n iter_args(%carried = %buffer) -> (!buffer) : i32 {
      scf.yield %carried : !buffer
    }
    // expected-error @+1 {{shares bytes with a 'ttg.local_alloc' that is still live}}
    %other = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 256>} : !buffer
    %y = ttg.local_load %last : !tile
    tt.return
  }
}

// -----

!buffer = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 32]>>
!swizzled = !BufferType<scalar = i32, placement = #SharedLayout<shape = [64], offsets = [1, 2, 4, 8, 16, 36]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 512>} {
  tt.func public @kernel() {
    // expected-error @+1 {{must be aligned to 1024 bytes}}
    %buffer = ttg.local_alloc {ttg.allocation = #Allocation<offset = 128, size = 256>} : !buffer
    %other = ttg.reinterpret %buffer : !swizzled
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    // expected-error @+1 {{layout needs sizes that are powers of two}}
    %s = ttg.local_alloc : !BufferType<scalar = i32, placement = #SharedLayout<shape = [6], offsets = [1, 2, 4]>>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    // expected-error @+1 {{must give a buffer}}
    %s = ttg.local_alloc : i32
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    %x = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    // expected-error @+1 {{must give a buffer for its operand}}
    %s = ttg.local_alloc src %x : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    %s = ttg.local_alloc : !tile
    // expected-error @+1 {{must give one slot, by an i32}}
    %t = ttg.slot %s, %n : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    %s = ttg.local_alloc : !tile
    // expected-error @+1 {{gives tensor<32xi32> here}}
    %x = ttg.local_load %s : tensor<64xi32>
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = i32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel(%n: i64) {
    %x = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    %s = ttg.local_alloc : !tile
    // expected-error @+1 {{needs a buffer for its operand}}
    ttg.local_store %x, %s
    tt.return
  }
}
