// RUN: triton-opt --lower-dot-precisions %s | filecheck %s

// CHECK: %[[A0:.*]] = arith.truncf %a
// CHECK: %[[A1:.*]] = arith.truncf
// CHECK: %[[B0:.*]] = arith.truncf %b
// CHECK: %[[B1:.*]] = arith.truncf
// CHECK: tt.dot %[[A1]], %[[B0]]
// CHECK: tt.dot %[[A0]], %[[B1]]
// CHECK: %[[PRODUCT:.*]] = tt.dot %[[A0]], %[[B0]]
// CHECK: arith.addf %[[PRODUCT]], %c
tt.func public @kernel(%a: tensor<16x16xf32>, %b: tensor<16x16xf32>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot %a, %b, %c, inputPrecision = bf16x3 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}
