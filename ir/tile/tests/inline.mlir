// RUN: triton-opt --inline %s | filecheck %s

// CHECK-LABEL: @kernel
// CHECK: %[[HINTED:.*]] = tt.bitcast %a {tt.divisibility = {{.*}}8
// CHECK: %[[ONCE:.*]] = arith.addi %[[HINTED]], %[[HINTED]]
// CHECK: tt.store %p, %[[ONCE]]
// CHECK-NOT: tt.func
tt.func public @kernel(%p: !tt.ptr<i32>, %a: i32) {
  %y = tt.call @outer(%a) : (i32) -> i32
  tt.store %p, %y : !tt.ptr<i32>
  tt.return
}
tt.func private @outer(%x: i32 {tt.divisibility = 8 : i32}) -> i32 {
  %y = tt.call @double(%x) : (i32) -> i32
  tt.return %y : i32
}
tt.func private @double(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  tt.return %y : i32
}
