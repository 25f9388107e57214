// RUN: triton-opt --simplify --annotate-accesses="speculate=true" %s | filecheck %s

// The second piece of a concatenation. Where its index is negative, nothing is loaded.
// CHECK-LABEL: @appended
// CHECK: arith.remui
// CHECK: tt.load {{.*}}vector_widths = [4]
// The mask of this load lets negative indices through.
// CHECK: tt.load {{.*}}vector_widths = [1]
tt.func @appended(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> (tensor<256xf32>, tensor<256xf32>) {
  %i = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %start = arith.constant dense<96> : tensor<256xi32>
  %width = arith.constant dense<64> : tensor<256xi32>
  %within = arith.subi %i, %start : tensor<256xi32>
  %column = arith.remsi %within, %width : tensor<256xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %p = tt.addptr %base, %column : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %inside = arith.cmpi sge, %i, %start : tensor<256xi32>
  %near = arith.cmpi sge, %i, %width : tensor<256xi32>
  %a = tt.load %p, %inside : tensor<256x!tt.ptr<f32>>
  %b = tt.load %p, %near : tensor<256x!tt.ptr<f32>>
  tt.return %a, %b : tensor<256xf32>, tensor<256xf32>
}

// The load's vectors need the guard that the index does not overflow. Nothing needs one on the sign of %n.
// CHECK-LABEL: @guarded
// CHECK: arith.remui
// CHECK: arith.divsi %n
tt.func @guarded(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) -> (tensor<256xf32>, i32) {
  %size = arith.constant 256 : i32
  %program = tt.get_program_id x : i32
  %first = arith.muli %program, %size : i32
  %firsts = tt.splat %first : i32 -> tensor<256xi32>
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %i = arith.addi %firsts, %range : tensor<256xi32>
  %width = arith.constant dense<768> : tensor<256xi32>
  %column = arith.remsi %i, %width : tensor<256xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %p = tt.addptr %base, %column : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %v = tt.load %p : tensor<256x!tt.ptr<f32>>
  %blocks = arith.divsi %n, %size : i32
  tt.return %v, %blocks : tensor<256xf32>, i32
}
