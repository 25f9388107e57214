// RUN: triton-opt --lower-dot-scaled %s | filecheck %s

// CHECK: tt.join {{.*}} -> tensor<16x32x2xf16>
// CHECK: tt.broadcast {{.*}} -> tensor<16x2x32xf32>
// CHECK: %[[SCALED:.*]] = arith.mulf {{.*}} : tensor<16x64xf32>
// CHECK: %[[A:.*]] = arith.truncf %[[SCALED]]
// CHECK: tt.dot %[[A]], %b, %c
tt.func public @kernel(%a: tensor<16x32xi8>, %scale: tensor<16x2xi8>, %b: tensor<64x16xbf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot_scaled %a scale %scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<16x32xi8>, tensor<16x2xi8> * tensor<64x16xbf16> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}
