// RUN: triton-opt --dce %s | filecheck %s

// CHECK-LABEL: @kernel
// CHECK-NEXT: scf.for {{.*}} iter_args(%used = %n) -> (i32)
// CHECK-NEXT: scf.if %flag {
// CHECK-NEXT: tt.store %p, %used
// CHECK-NOT: arith.muli
// CHECK: scf.yield %next : i32
// CHECK-NOT: tt.load
tt.func public @kernel(%p: !tt.ptr<i32>, %n: i32, %flag: i1) {
  %a, %b = scf.for %i = %n to %n step %n iter_args(%used = %n, %unused = %n) -> (i32, i32) : i32 {
    %maybe = scf.if %flag -> (i32) {
      tt.store %p, %used : !tt.ptr<i32>
      %square = arith.muli %unused, %unused : i32
      scf.yield %square : i32
    } else {
      scf.yield %unused : i32
    }
    %next = arith.addi %used, %i : i32
    scf.yield %next, %maybe : i32, i32
  }
  %ignored = tt.load %p : !tt.ptr<i32>
  tt.return
}
