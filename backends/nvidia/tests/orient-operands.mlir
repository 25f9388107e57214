// RUN: triton-opt --nvidia-select-wgmma --select-dots --assign-layouts --nvidia-orient-operands %s | filecheck %s

// The right operand is computed from rows that run along N, and its buffer's first offsets then do so too.
// CHECK: #[[ALONG_N:.*]] = #SharedLayout<shape = [32, 64], offsets = [1, 2, 4, 8, 16, 32,
// CHECK: %square = arith.mulf
// CHECK-NEXT: ttg.local_alloc src %square : !BufferType<scalar = f16, placement = #[[ALONG_N]],
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, target = "cuda:90", warps = 8>} {
  tt.func public @squared(%x: !tt.ptr<f16>, %y: !tt.ptr<f16>) {
    %p = tt.splat %x : !tt.ptr<f16> -> tensor<64x32x!tt.ptr<f16>>
    %q = tt.splat %y : !tt.ptr<f16> -> tensor<32x64x!tt.ptr<f16>>
    %c = arith.constant dense<0.0> : tensor<64x64xf32>
    %a = tt.load %p {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 32]>} : tensor<64x32x!tt.ptr<f16>>
    %b = tt.load %q {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 64]>} : tensor<32x64x!tt.ptr<f16>>
    %square = arith.mulf %b, %b : tensor<32x64xf16>
    %d = tt.dot %a, %square, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
    tt.print " d: " {hex = false, isSigned = array<i32: 0>} : %d : tensor<64x64xf32>
    tt.return
  }
}
