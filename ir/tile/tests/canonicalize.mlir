// RUN: triton-opt --canonicalize %s | filecheck %s

// CHECK-LABEL: @scalars_first
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %x, %y : i32
// CHECK-NEXT: %[[ALL:.*]] = tt.splat %[[PRODUCT]]
// CHECK-NEXT: tt.store %p, %[[ALL]] :
tt.func public @scalars_first(%p: tensor<8x!tt.ptr<i32>>, %x: i32, %y: i32) {
  %zero = arith.constant dense<0> : tensor<8xi32>
  %eight = arith.constant dense<8> : tensor<8xi32>
  %xs = tt.splat %x : i32 -> tensor<8xi32>
  %ys = tt.splat %y : i32 -> tensor<8xi32>
  %product = arith.muli %xs, %ys : tensor<8xi32>
  %same = arith.addi %zero, %product : tensor<8xi32>
  %range = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
  %always = arith.cmpi slt, %range, %eight : tensor<8xi32>
  tt.store %p, %same, %always : tensor<8x!tt.ptr<i32>>
  tt.return
}

// Adding 0.0 turns -0.0 into 0.0, so only -0.0 is neutral.
// CHECK-LABEL: @signed_zeros
// CHECK: %[[SUM:.*]] = arith.addf %x, %positive
// CHECK-NEXT: tt.store %p, %[[SUM]]
tt.func public @signed_zeros(%p: !tt.ptr<f32>, %x: f32) {
  %positive = arith.constant 0.0 : f32
  %negative = arith.constant -0.0 : f32
  %first = arith.addf %x, %positive : f32
  %second = arith.addf %first, %negative : f32
  tt.store %p, %second : !tt.ptr<f32>
  tt.return
}

// CHECK-LABEL: @accumulate
// CHECK: %[[FUSED:.*]] = tt.dot %a, %a, %c
// CHECK: %imprecise = tt.dot %b, %b, %zero
// CHECK: arith.addf %[[FUSED]], %imprecise
tt.func public @accumulate(%a: tensor<16x16xf16>, %b: tensor<16x16xf8E5M2>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tt.dot %a, %a, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %sum = arith.addf %c, %product : tensor<16x16xf32>
  %imprecise = tt.dot %b, %b, %zero {maxNumImpreciseAcc = 128 : i32} : tensor<16x16xf8E5M2> * tensor<16x16xf8E5M2> -> tensor<16x16xf32>
  %total = arith.addf %sum, %imprecise : tensor<16x16xf32>
  tt.return %total : tensor<16x16xf32>
}

// CHECK-LABEL: @zero_fill
// CHECK-NEXT: tt.load %p, %mask :
tt.func public @zero_fill(%p: !tt.ptr<f8E4M3FN>, %mask: i1) -> f8E4M3FN {
  %zero = arith.constant 0.0 : f32
  %other = tt.fp_to_fp %zero, rounding = rtne : f32 -> f8E4M3FN
  %x = tt.load %p, %mask, %other : !tt.ptr<f8E4M3FN>
  tt.return %x : f8E4M3FN
}

// CHECK-LABEL: @one_round
// CHECK-NEXT: %[[CHOICE:.*]] = arith.select %flag, %x, %y
// CHECK-NEXT: tt.return %[[CHOICE]]
tt.func public @one_round(%flag: i1, %x: i32, %y: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %result = scf.for %i = %c0 to %c4 step %c4 iter_args(%carried = %x) -> (i32) : i32 {
    %chosen = scf.if %flag -> (i32) {
      scf.yield %carried : i32
    } else {
      scf.yield %y : i32
    }
    scf.yield %chosen : i32
  }
  tt.return %result : i32
}

// A promise that is made under a condition does not reach the value's other users.
// CHECK-LABEL: @hints
// CHECK: arith.muli %x, %x : i32
// CHECK: scf.if
// CHECK: tt.bitcast {{.*}}tt.divisibility
// CHECK: arith.addi {{.*}}tt.divisibility
tt.func public @hints(%p: !tt.ptr<i32>, %flag: i1, %x: i32) -> i32 {
  %square = arith.muli %x, %x : i32
  scf.if %flag {
    %promised = tt.bitcast %square {tt.divisibility = dense<16> : tensor<1xi32>} : i32 -> i32
    tt.store %p, %promised : !tt.ptr<i32>
  }
  %sum = arith.addi %square, %x : i32
  %even = tt.bitcast %sum {tt.divisibility = dense<2> : tensor<1xi32>} : i32 -> i32
  tt.return %even : i32
}

// CHECK-LABEL: @integers_filled_with_a_float_zero
// CHECK-NEXT: tt.load %p, %mask :
tt.func public @integers_filled_with_a_float_zero(%p: tensor<8x!tt.ptr<i8>>, %mask: tensor<8xi1>) {
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %fill = arith.fptoui %zero : tensor<8xf32> to tensor<8xi8>
  %x = tt.load %p, %mask, %fill : tensor<8x!tt.ptr<i8>>
  tt.store %p, %x : tensor<8x!tt.ptr<i8>>
  tt.return
}

// CHECK-LABEL: @joined_with_itself
// CHECK-NEXT: %[[COLUMN:.*]] = tt.expand_dims %x {axis = 1
// CHECK-NEXT: tt.broadcast %[[COLUMN]] : tensor<8x1xi32> -> tensor<8x2xi32>
tt.func public @joined_with_itself(%x: tensor<8xi32>) -> tensor<8x2xi32> {
  %pairs = tt.join %x, %x : tensor<8xi32> -> tensor<8x2xi32>
  tt.return %pairs : tensor<8x2xi32>
}
