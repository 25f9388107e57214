// RUN: triton-opt --licm %s | filecheck %s

// The loop may not run, so the load is masked and the division stays.
// CHECK-LABEL: @reads
// CHECK-NEXT: arith.muli %x, %x
// CHECK-NEXT: %[[RUNS:.*]] = arith.cmpi slt, %x, %n
// CHECK-NEXT: tt.load %p, %[[RUNS]]
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.divsi
tt.func public @reads(%p: !tt.ptr<i32>, %x: i32, %n: i32) -> i32 {
  %result = scf.for %i = %x to %n step %n iter_args(%total = %x) -> (i32) : i32 {
    %square = arith.muli %x, %x : i32
    %loaded = tt.load %p : !tt.ptr<i32>
    %quotient = arith.divsi %square, %loaded : i32
    %next = arith.addi %total, %quotient : i32
    scf.yield %next : i32
  }
  tt.return %result : i32
}

// CHECK-LABEL: @writes
// CHECK-NEXT: scf.for
// CHECK-NEXT: tt.load
tt.func public @writes(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %x: i32, %n: i32) {
  scf.for %i = %x to %n step %n : i32 {
    %loaded = tt.load %p : !tt.ptr<i32>
    tt.store %q, %loaded : !tt.ptr<i32>
  }
  tt.return
}

// A promise holds only if the loop runs.
// CHECK-LABEL: @promises
// CHECK-NEXT: scf.for
// CHECK-NEXT: tt.bitcast
tt.func public @promises(%q: !tt.ptr<i32>, %x: i32, %n: i32) {
  scf.for %i = %x to %n step %n : i32 {
    %aligned = tt.bitcast %x {tt.divisibility = dense<16> : tensor<1xi32>} : i32 -> i32
    tt.store %q, %aligned : !tt.ptr<i32>
  }
  tt.return
}
