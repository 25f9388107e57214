// RUN: triton-opt --carry-offsets %s | filecheck %s

// CHECK: scf.for {{.*}} iter_args(%[[OFFSET:.*]] = %c0_i64) -> (i64)
// CHECK-NEXT: %[[ALL:.*]] = tt.splat %[[OFFSET]]
// CHECK-NEXT: %[[HERE:.*]] = tt.addptr %start, %[[ALL]]
// CHECK-NEXT: tt.store %[[HERE]], %x
// CHECK: %[[STEP:.*]] = arith.extsi %i : i32 to i64
// CHECK: %[[NEXT:.*]] = arith.addi %[[OFFSET]], %[[STEP]]
// CHECK: scf.yield %[[NEXT]] : i64
// CHECK: %[[END:.*]] = tt.addptr %start
// CHECK: tt.store %[[END]], %x
tt.func public @kernel(%start: tensor<8x!tt.ptr<f32>>, %x: tensor<8xf32>, %one: i32, %n: i32) {
  %end = scf.for %i = %one to %n step %one iter_args(%p = %start) -> (tensor<8x!tt.ptr<f32>>) : i32 {
    tt.store %p, %x : tensor<8x!tt.ptr<f32>>
    %step = tt.splat %i : i32 -> tensor<8xi32>
    %next = tt.addptr %p, %step : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
    scf.yield %next : tensor<8x!tt.ptr<f32>>
  }
  tt.store %end, %x : tensor<8x!tt.ptr<f32>>
  tt.return
}
