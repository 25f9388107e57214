// RUN: triton-opt --widen-addresses %s | filecheck %s

// CHECK-DAG: %[[ROW:.*]] = arith.extsi %row
// CHECK-DAG: %[[STRIDE:.*]] = arith.extsi %stride
// CHECK-DAG: %offset = arith.muli %row, %stride : i32
// CHECK-DAG: %[[WIDE:.*]] = arith.muli %[[ROW]], %[[STRIDE]] : i64
// CHECK: tt.addptr %small, %offset
// CHECK: %to = tt.addptr %large, %[[WIDE]]
tt.func public @kernel(%small: !tt.ptr<i32>, %large: !tt.ptr<i32> {tt.wide = 1 : i32}, %row: i32, %stride: i32) {
  %offset = arith.muli %row, %stride : i32
  %from = tt.addptr %small, %offset : !tt.ptr<i32>, i32
  %to = tt.addptr %large, %offset : !tt.ptr<i32>, i32
  %x = tt.load %from : !tt.ptr<i32>
  tt.store %to, %x : !tt.ptr<i32>
  tt.return
}
