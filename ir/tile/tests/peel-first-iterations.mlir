// RUN: triton-opt --peel-first-iterations --canonicalize --dce %s | filecheck %s

// CHECK: %[[RUNS:.*]] = arith.cmpi s{{[lg]}}t
// CHECK-NEXT: scf.if %[[RUNS]]
// CHECK: scf.for %i = %c4{{.*}} to %n {{.*}}iter_args(%sum = %x)
// CHECK-NEXT: arith.addf %sum, %x
// CHECK-NEXT: scf.yield
// CHECK: else
// CHECK-NEXT: scf.yield %none
tt.func public @kernel(%n: i32, %none: f32, %x: f32) -> f32 {
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %total = scf.for %i = %c0 to %n step %c4 iter_args(%sum = %none) -> (f32) : i32 {
    %is_first = arith.cmpi eq, %i, %c0 : i32
    %next = scf.if %is_first -> (f32) {
      scf.yield %x : f32
    } else {
      %more = arith.addf %sum, %x : f32
      scf.yield %more : f32
    }
    scf.yield %next : f32
  }
  tt.return %total : f32
}
