// RUN: triton-opt --lower-slices %s | filecheck %s

// CHECK: tt.reshape %x : tensor<64xf32> -> tensor<2x32xf32>
// CHECK: %{{.*}}, %[[UPPER:.*]] = tt.split
// CHECK: %[[MOVING:.*]] = tt.gather %x[
// CHECK: tt.return %[[UPPER]], %[[MOVING]]
tt.func public @kernel(%x: tensor<64xf32>, %start: i32) -> (tensor<32xf32>, tensor<8xf32>) {
  %c32 = arith.constant 32 : i32
  %upper = tt.extract_slice %x[%c32] {strides = array<i32: 1>} : tensor<64xf32> -> tensor<32xf32>
  %moving = tt.extract_slice %x[%start] {strides = array<i32: 1>} : tensor<64xf32> -> tensor<8xf32>
  tt.return %upper, %moving : tensor<32xf32>, tensor<8xf32>
}
