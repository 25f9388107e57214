// RUN: triton-opt --select-dots %s | filecheck %s

// A loaded operand goes through shared memory. Without a matrix instruction, both are widened.
// CHECK: %[[STAGED:.*]] = ttg.local_alloc src %a
// CHECK-NOT: ttg.local_alloc
// CHECK: %[[READ:.*]] = ttg.local_load %[[STAGED]]
// CHECK: %[[A:.*]] = arith.extf %[[READ]]
// CHECK: %[[B:.*]] = arith.extf %b
// CHECK: %d = ttg.mma %[[A]], %[[B]], %c {{.*}}multiply-adds
tt.func public @product(%p: tensor<64x64x!tt.ptr<f16>>, %b: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %a = tt.load %p {contiguity = array<i32: 1, 64>, vector_widths = array<i32: 1, 8>} : tensor<64x64x!tt.ptr<f16>>
  %d = tt.dot %a, %b, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return %d : tensor<64x64xf32>
}
