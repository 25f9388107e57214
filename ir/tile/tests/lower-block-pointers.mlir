// RUN: triton-opt --lower-block-pointers %s | filecheck %s

// CHECK-NOT: tt.make_tensor_ptr
// CHECK: %[[START:.*]] = arith.addi %offset, %offset
// CHECK: tt.splat %[[START]]
// CHECK-DAG: arith.cmpi slt, {{.*}} : tensor<64xi64>
// CHECK-DAG: arith.cmpi sge, {{.*}} : tensor<64xi32>
// CHECK: %[[NAN:.*]] = arith.constant dense<0x7FC00000>
// CHECK: tt.load %{{.*}}, %{{.*}}, %[[NAN]] : tensor<64x!tt.ptr<f32>>
tt.func public @kernel(%p: !tt.ptr<f32>, %size: i64, %stride: i64, %offset: i32) -> tensor<64xf32> {
  %block = tt.make_tensor_ptr %p, [%size], [%stride], [%offset] {order = array<i32: 0>} : <tensor<64xf32>>
  %moved = tt.advance %block, [%offset] : <tensor<64xf32>>
  %x = tt.load %moved {boundaryCheck = array<i32: 0>, padding = 2 : i32} : !tt.ptr<tensor<64xf32>>
  tt.return %x : tensor<64xf32>
}
