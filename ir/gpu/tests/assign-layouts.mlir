// RUN: triton-opt --simplify --annotate-accesses --select-dots --assign-layouts %s | filecheck %s

// Both accesses run along rows, so the transposed data is converted. The indices are only computed, never converted.
// The store's threads leave one of the load's register bits alone, so pairs pass through shared memory.
// CHECK: #[[STORED:[a-z0-9]*]] = #Layout<shape = [32, 32], registers = [1, 2, 32], lanes = [4, 8, 16, 128, 256]
// CHECK: #[[ROWS:[a-z0-9]*]] = #Layout<shape = [32, 32], registers = [1, 2, 512], lanes = [4, 8, 16, 32, 64]
// CHECK-NOT: ttg.convert_layout
// CHECK: %v = tt.load {{.*}} #[[ROWS]]>
// CHECK-NEXT: %t = tt.trans %v
// CHECK-NEXT: %[[CONVERTED:.*]] = ttg.convert_layout %t {{.*}} -> tensor<32x32xf32, #[[STORED]]>
// CHECK-NEXT: tt.store %q, %[[CONVERTED]]
tt.func public @transpose(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %width = arith.constant dense<32> : tensor<32xi32>
  %starts = arith.muli %i, %width : tensor<32xi32>
  %column = tt.expand_dims %starts {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %row = tt.expand_dims %i {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %down = tt.broadcast %column : tensor<32x1xi32> -> tensor<32x32xi32>
  %across = tt.broadcast %row : tensor<1x32xi32> -> tensor<32x32xi32>
  %offsets = arith.addi %down, %across : tensor<32x32xi32>
  %p_base = tt.splat %x : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %p = tt.addptr %p_base, %offsets : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %q_base = tt.splat %y : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %q = tt.addptr %q_base, %offsets : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %v = tt.load %p : tensor<32x32x!tt.ptr<f32>>
  %t = tt.trans %v {order = array<i32: 1, 0>} : tensor<32x32xf32> -> tensor<32x32xf32>
  tt.store %q, %t : tensor<32x32x!tt.ptr<f32>>
  tt.return
}
