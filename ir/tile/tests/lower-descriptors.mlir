// RUN: triton-opt --lower-descriptors %s | filecheck %s

// CHECK-NOT: tt.make_tensor_descriptor
// CHECK: %[[X:.*]] = tt.load %{{.*}}, %{{.*}} : tensor<32x!tt.ptr<i32>>
// CHECK: tt.atomic_rmw umax, relaxed, gpu, %{{.*}}, %[[X]], %
tt.func public @kernel(%p: !tt.ptr<i32>, %size: i32, %from: i32, %to: i32) {
  %one = arith.constant 1 : i64
  %d = tt.make_tensor_descriptor %p, [%size], [%one] : <i32>, <tensor<32xui32>>
  %x = tt.descriptor_load %d[%from] : !tt.tensordesc<tensor<32xui32>> -> tensor<32xi32>
  tt.descriptor_reduce max, %d[%to], %x : !tt.tensordesc<tensor<32xui32>>, tensor<32xi32>
  tt.return
}
