// RUN: triton-opt --check-bounds %s | filecheck %s

// CHECK: tt.func public @copy(%x: !tt.ptr<f32>, %mask: i1, %start: i64, %end: i64, %flag: !tt.ptr<i32>, %report: !tt.ptr<i64>)
// CHECK: %[[ADDRESS:.*]] = tt.ptr_to_int %p
// CHECK: %[[LOW:.*]] = arith.cmpi sge, %[[ADDRESS]], %start
// CHECK: %[[HIGH:.*]] = arith.cmpi sle, %[[ADDRESS]]
// CHECK: %[[INSIDE:.*]] = arith.andi %[[LOW]], %[[HIGH]]
// CHECK: tt.atomic_rmw exch, relaxed, gpu, %flag
// CHECK-COUNT-6: tt.store {{.*}} : !tt.ptr<i64>
// CHECK: %[[MASK:.*]] = arith.andi %mask, %[[INSIDE]]
// CHECK: tt.store %p, %one, %[[MASK]]
tt.func public @copy(%x: !tt.ptr<f32>, %mask: i1) {
  %far = arith.constant 1000 : i32
  %one = arith.constant 1.0 : f32
  %p = tt.addptr %x, %far : !tt.ptr<f32>, i32
  tt.store %p, %one, %mask : !tt.ptr<f32>
  tt.return
}
