// RUN: triton-opt --split-input-file --select-dots %s | filecheck %s

// Without a matrix instruction, both operands go through shared memory, and come back a vector at a time.
// CHECK-LABEL: @in_steps
// CHECK: %[[RIGHT:.*]] = ttg.local_alloc src %b
// CHECK: %[[LEFT:.*]] = ttg.local_alloc src %a
// CHECK: ttg.slice %[[LEFT]] {starts = array<i32: 0, 0>}
// CHECK: %[[FIRST:.*]] = ttg.mma %{{.*}}, %c
// CHECK: ttg.slice %[[LEFT]] {starts = array<i32: 0, 8>}
// CHECK: ttg.slice %[[RIGHT]] {starts = array<i32: 8, 0>}
// CHECK: %d = ttg.mma %{{.*}}, %[[FIRST]] {{.*}}multiply-adds
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>>} {
  tt.func public @in_steps(%p: tensor<64x16x!tt.ptr<f16>>, %b: tensor<16x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
    %a = tt.load %p {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 16]>} : tensor<64x16x!tt.ptr<f16>>
    %d = tt.dot %a, %b, %c : tensor<64x16xf16> * tensor<16x64xf16> -> tensor<64x64xf32>
    tt.return %d : tensor<64x64xf32>
  }
}

// -----

// Where shared memory is short, only a loaded operand goes through it.
// CHECK-LABEL: @whole
// CHECK: %[[STAGED:.*]] = ttg.local_alloc src %a
// CHECK-NOT: ttg.local_alloc
// CHECK: %[[READ:.*]] = ttg.local_load %[[STAGED]]
// CHECK: %[[A:.*]] = arith.extf %[[READ]]
// CHECK: %[[B:.*]] = arith.extf %b
// CHECK: %d = ttg.mma %[[A]], %[[B]], %c {{.*}}multiply-adds
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>>} {
  tt.func public @whole(%p: tensor<64x128x!tt.ptr<f16>>, %b: tensor<128x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
    %a = tt.load %p {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 128]>} : tensor<64x128x!tt.ptr<f16>>
    %d = tt.dot %a, %b, %c : tensor<64x128xf16> * tensor<128x64xf16> -> tensor<64x64xf32>
    tt.return %d : tensor<64x64xf32>
  }
}
