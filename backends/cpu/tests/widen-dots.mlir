// RUN: triton-opt --cpu-widen-dots %s | filecheck %s

// CHECK: %[[A:.*]] = arith.extf %a : tensor<16x16xbf16> to tensor<16x16xf32>
// CHECK: %[[B:.*]] = arith.extf %b
// CHECK: tt.dot %[[A]], %[[B]], %c
tt.func public @kernel(%a: tensor<16x16xbf16>, %b: tensor<16x16xbf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot %a, %b, %c : tensor<16x16xbf16> * tensor<16x16xbf16> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}
