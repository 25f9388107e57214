// RUN: triton-opt --mask-dead-rows --cse %s | filecheck %s

// CHECK-NOT: arith.remsi
// CHECK: %[[INSIDE:.*]] = arith.cmpi slt, %rows, %limit
// CHECK: %from = tt.addptr %a, %rows
// CHECK: %[[MASK:.*]] = tt.broadcast %[[INSIDE]]
// CHECK: tt.load %all, %[[MASK]]
tt.func public @kernel(%a: tensor<16x1x!tt.ptr<f32>>, %c: tensor<16x16x!tt.ptr<f32>>, %b: tensor<16x16xf32>, %m: i32) {
  %range = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>
  %rows = tt.expand_dims %range {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %limit = tt.splat %m : i32 -> tensor<16x1xi32>
  %wrapped = arith.remsi %rows, %limit : tensor<16x1xi32>
  %from = tt.addptr %a, %wrapped : tensor<16x1x!tt.ptr<f32>>, tensor<16x1xi32>
  %all = tt.broadcast %from : tensor<16x1x!tt.ptr<f32>> -> tensor<16x16x!tt.ptr<f32>>
  %x = tt.load %all : tensor<16x16x!tt.ptr<f32>>
  %product = tt.dot %x, %b, %b : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %inside = arith.cmpi slt, %rows, %limit : tensor<16x1xi32>
  %mask = tt.broadcast %inside : tensor<16x1xi1> -> tensor<16x16xi1>
  tt.store %c, %product, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}
