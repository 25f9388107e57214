// RUN: triton-opt --narrow-dots %s | filecheck %s

// CHECK-LABEL: @widened
// CHECK-NEXT: %[[TURNED:.*]] = tt.trans %b {{.*}} -> tensor<16x16xbf16>
// CHECK-NEXT: tt.dot %a, %[[TURNED]], %c :
tt.func public @widened(%a: tensor<16x16xbf16>, %b: tensor<16x16xbf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %x = arith.extf %a : tensor<16x16xbf16> to tensor<16x16xf32>
  %y = arith.extf %b : tensor<16x16xbf16> to tensor<16x16xf32>
  %turned = tt.trans %y {order = array<i32: 1, 0>} : tensor<16x16xf32> -> tensor<16x16xf32>
  %d = tt.dot %x, %turned, %c, inputPrecision = tf32 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}

// Neither a dot that asks for better sums, nor one of two different types.
// CHECK-LABEL: @kept
// CHECK: tt.dot %x, %x, %c :
// CHECK: tt.dot %x, %y, %d, inputPrecision = tf32
// CHECK: tt.dot %x, %x, %e, inputPrecision = tf32x3
tt.func public @kept(%a: tensor<16x16xbf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %x = arith.extf %a : tensor<16x16xbf16> to tensor<16x16xf32>
  %y = arith.extf %b : tensor<16x16xf16> to tensor<16x16xf32>
  %d = tt.dot %x, %x, %c : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %e = tt.dot %x, %y, %d, inputPrecision = tf32 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %f = tt.dot %x, %x, %e, inputPrecision = tf32x3 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %f : tensor<16x16xf32>
}
