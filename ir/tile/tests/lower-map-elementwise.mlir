// RUN: triton-opt --lower-map-elementwise %s | filecheck %s

// CHECK: %[[NEGATIVE:.*]] = arith.cmpi slt, %x, %y : tensor<8xi32>
// CHECK: %[[DIFFERENCE:.*]] = arith.subi %y, %x : tensor<8xi32>
// CHECK: arith.select %[[NEGATIVE]], %[[DIFFERENCE]], %x
// CHECK-NOT: scf.if
tt.func public @kernel(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
  %z = "tt.map_elementwise"(%x, %y) <{pack = 1 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %less = arith.cmpi slt, %a, %b : i32
    %chosen = scf.if %less -> (i32) {
      %difference = arith.subi %b, %a : i32
      scf.yield %difference : i32
    } else {
      scf.yield %a : i32
    }
    tt.map_elementwise.return %chosen : i32
  }) : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
  tt.return %z : tensor<8xi32>
}
