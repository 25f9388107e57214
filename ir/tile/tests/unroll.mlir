// RUN: triton-opt --unroll --canonicalize %s | filecheck %s

// CHECK: scf.for %[[I:.*]] = %c0 to %[[SIX:c6.*]] step %c3
// CHECK: tt.store %p, %[[I]]
// CHECK-COUNT-2: tt.store
// CHECK: scf.for %i = %[[SIX]] to %c8 step %c1
// CHECK-NEXT: tt.store %p, %i
// CHECK-NOT: tt.loop_unroll_factor
tt.func public @kernel(%p: !tt.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %i = %c0 to %c8 step %c1 : i32 {
    tt.store %p, %i : !tt.ptr<i32>
  } {tt.loop_unroll_factor = 3 : i32}
  tt.return
}
