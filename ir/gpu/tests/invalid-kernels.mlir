// RUN: triton-opt --split-input-file --verify-diagnostics %s

// Each kernel breaks one rule of its phase, of a fact, or of allocation.

// expected-error @+1 {{names the chip 'abacus'}}
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, target = "abacus">} {
  tt.func public @kernel() {
    tt.return
  }
}

// -----

// expected-error @+1 {{needs sizes that are powers of two}}
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 3>} {
  tt.func public @kernel() {
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    // expected-error @+1 {{has 'crowded', which is no fact and no hint}}
    %x = arith.addi %n, %n {crowded = true} : i32
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    // expected-error @+1 {{must have its OncePerElement under the name ttg.once}}
    %x = arith.addi %n, %n {once = #OncePerElement<>} : i32
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    // expected-error @+1 {{is no module}}
    %x = arith.addi %n, %n {ttg.kernel = #KernelInfo<>} : i32
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{gives a size that is no power of two}}
    %x = arith.constant dense<1.0> : tensor<24xf32>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, warps = 1>} {
  tt.func public @kernel(%p: !tt.ptr<f32>) {
    // expected-error @+1 {{lacks its ttg.access}}
    %x = tt.load %p : !tt.ptr<f32>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{accesses nothing}}
    %x = arith.constant {ttg.access = #AccessFacts<>} 1 : i32
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, warps = 1>} {
  tt.func public @kernel(%p: !tt.ptr<f32>) {
    %q = tt.splat %p : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
    // expected-error @+1 {{needs facts for 1 dimensions}}
    %x = tt.load %q {ttg.access = #AccessFacts<vector_widths = [1, 4]>} : tensor<32x!tt.ptr<f32>>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, warps = 1>} {
  tt.func public @kernel(%p: !tt.ptr<f32>) {
    %q = tt.splat %p : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
    // expected-error @+1 {{needs runs that are powers of two}}
    %x = tt.load %q {ttg.access = #AccessFacts<contiguity = [3]>} : tensor<32x!tt.ptr<f32>>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, warps = 1>} {
  tt.func public @kernel(%p: !tt.ptr<f32>) {
    %q = tt.splat %p : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
    // expected-error @+1 {{cannot stream unless its addresses are distinct}}
    %x = tt.load %q {ttg.access = #AccessFacts<streaming = true>} : tensor<32x!tt.ptr<f32>>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>, warps = 1>} {
  tt.func public @kernel(%n: i32) {
    // expected-error @+1 {{is no loop}}
    %x = arith.addi %n, %n {ttg.independent = #IndependentIterations<>} : i32
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %x = arith.constant dense<1.0> : tensor<16x16xf32>
    // expected-error @+1 {{has been given no instruction}}
    %d = tt.dot %x, %x, %x : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
    tt.return
  }
}

// -----

module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{gives a tensor that has no layout}}
    %x = arith.constant dense<1.0> : tensor<32xf32>
    tt.return
  }
}

// -----

#plain = #Layout<shape = [32], registers = [], lanes = [1, 2, 4, 8, 16], warps = []>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel() {
    // expected-error @+1 {{gives a tensor whose layout has another shape}}
    %x = arith.constant dense<1.0> : tensor<64xf32, #plain>
    tt.return
  }
}

// -----

#plain = #Layout<shape = [32], registers = [], lanes = [1, 2, 4, 8, 16], warps = []>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 4>} {
  tt.func public @kernel() {
    // expected-error @+1 {{is not spread over 4 warps of 32 lanes}}
    %x = arith.constant dense<1.0> : tensor<32xf32, #plain>
    tt.return
  }
}

// -----

#plain = #Layout<shape = [32], registers = [], lanes = [1, 2, 4, 8, 16], warps = []>
#reversed = #Layout<shape = [32], registers = [], lanes = [16, 8, 4, 2, 1], warps = []>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel() {
    %x = arith.constant dense<1.0> : tensor<32xf32, #plain>
    // expected-error @+1 {{may change only a layout}}
    %y = ttg.convert_layout %x : tensor<32xf32, #plain> -> tensor<32xf16, #reversed>
    tt.return
  }
}

// -----

#plain = #Layout<shape = [32], registers = [], lanes = [1, 2, 4, 8, 16], warps = []>
#reversed = #Layout<shape = [32], registers = [], lanes = [16, 8, 4, 2, 1], warps = []>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel(%p: !tt.ptr<f32>) {
    %q = tt.splat %p : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>, #plain>
    // expected-error @+1 {{does not have the layout that it is pinned to}}
    %x = tt.load %q {ttg.access = #AccessFacts<>, ttg.layout = #PinnedLayout<layout = #reversed>}
        : tensor<32x!tt.ptr<f32>, #plain>
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %s = ttg.local_alloc : !tile
    ttg.local_dealloc %s
    // expected-error @+1 {{uses a buffer after its ttg.local_dealloc}}
    %x = ttg.local_load %s : tensor<32xf32>
    tt.return
  }
}

// -----

#plain = #Layout<shape = [32], registers = [], lanes = [1, 2, 4, 8, 16], warps = []>
!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<LAID_OUT>, warps = 1>} {
  tt.func public @kernel() {
    %x = arith.constant dense<1.0> : tensor<32xf32, #plain>
    %s = ttg.local_alloc src %x : !tile
    // expected-error @+1 {{needs a whole managed buffer}}
    ttg.local_dealloc %s
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
!ring = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 2>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>, warps = 1>} {
  tt.func public @kernel() {
    %two = arith.constant 2 : i32
    %s = ttg.local_alloc : !ring
    // expected-error @+1 {{takes slot 2 of a buffer that has 2}}
    %t = ttg.slot %s, %two : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    // expected-error @+1 {{lacks its ttg.allocation}}
    %s = ttg.local_alloc : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    // expected-error @+1 {{has no bytes}}
    %s = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 0>} : !tile
    tt.return
  }
}

// -----

!ring = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 2>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    // expected-error @+1 {{needs 2048 bytes, but has 1024}}
    %s = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 1024>} : !ring
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    // expected-error @+1 {{must be aligned to}}
    %s = ttg.local_alloc {ttg.allocation = #Allocation<offset = 8, size = 1024>} : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    // expected-error @+1 {{lies beyond the kernel's 2048 bytes}}
    %s = ttg.local_alloc {ttg.allocation = #Allocation<offset = 2048, size = 1024>} : !tile
    tt.return
  }
}

// -----

!tile = !BufferType<scalar = f32, placement = #SharedLayout<shape = [32], offsets = [1, 2, 4, 8, 16]>, slots = 1>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ALLOCATED>, warps = 1, shared_bytes = 2048>} {
  tt.func public @kernel() {
    %s = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 1024>} : !tile
    // expected-error @+1 {{shares bytes with a 'ttg.local_alloc' that is still live}}
    %t = ttg.local_alloc {ttg.allocation = #Allocation<offset = 0, size = 1024>} : !tile
    ttg.local_dealloc %s
    tt.return
  }
}

// -----

// expected-error @+1 {{names the chip 'abacus', which no backend that is loaded has}}
module attributes {ttg.kernel = #KernelInfo<target = "abacus">} {
}
