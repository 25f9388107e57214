// RUN: triton-opt --simplify --annotate-accesses --select-dots --assign-layouts --batch-loads %s | filecheck %s

// The second load and its addresses pass the first one's arithmetic. The gather waits for the first, and starts a batch.
// CHECK-LABEL: @batched
// CHECK: %first = tt.load
// CHECK-NOT: arith.muli
// CHECK: %second = tt.load
// CHECK-NEXT: ttg.schedule_fence
// CHECK: arith.muli
// CHECK: %gathered = tt.load
tt.func @batched(%x: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>>
  %p = tt.addptr %xs, %range : tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>
  %first = tt.load %p : tensor<1024x!tt.ptr<i32>>
  %square = arith.muli %first, %first : tensor<1024xi32>
  %ys = tt.splat %y : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>>
  %r = tt.addptr %ys, %square : tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>
  %gathered = tt.load %r : tensor<1024x!tt.ptr<i32>>
  %q = tt.addptr %ys, %range : tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>
  %second = tt.load %q : tensor<1024x!tt.ptr<i32>>
  %sum = arith.addi %gathered, %second : tensor<1024xi32>
  tt.store %p, %sum : tensor<1024x!tt.ptr<i32>>
  tt.return
}

// An assertion may be what keeps the second load in bounds, and each is too small for a fence of its own.
// CHECK-LABEL: @guarded
// CHECK-NOT: ttg.schedule_fence
// CHECK: tt.assert
// CHECK: %second = tt.load
// CHECK-NOT: ttg.schedule_fence
tt.func @guarded(%x: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %is_valid: i1) {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>>
  %p = tt.addptr %xs, %range : tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>
  %first = tt.load %p : tensor<1024x!tt.ptr<i32>>
  tt.assert %is_valid, "out of range" : i1
  %ys = tt.splat %y : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>>
  %q = tt.addptr %ys, %range : tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>
  %second = tt.load %q : tensor<1024x!tt.ptr<i32>>
  %sum = arith.addi %first, %second : tensor<1024xi32>
  tt.store %p, %sum : tensor<1024x!tt.ptr<i32>>
  tt.return
}
