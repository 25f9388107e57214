// RUN: triton-opt --pad-to-powers-of-two --cse %s | filecheck %s

// CHECK: %range = tt.make_range {end = 128 : i32, start = 0 : i32}
// CHECK: %[[SIZE:.*]] = arith.constant dense<96>
// CHECK: %[[REAL:.*]] = arith.cmpi slt, %range, %[[SIZE]]
// CHECK: %x = tt.load %pointers, %[[REAL]]
// CHECK: %[[ONES:.*]] = arith.constant dense<1.0
// CHECK: %[[FILLED:.*]] = arith.select %[[REAL]], %x, %[[ONES]]
// CHECK: "tt.reduce"(%[[FILLED]])
tt.func public @kernel(%p: !tt.ptr<f32>) -> f32 {
  %range = tt.make_range {end = 96 : i32, start = 0 : i32} : tensor<96xi32>
  %base = tt.splat %p : !tt.ptr<f32> -> tensor<96x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %range : tensor<96x!tt.ptr<f32>>, tensor<96xi32>
  %x = tt.load %pointers : tensor<96x!tt.ptr<f32>>
  %product = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<96xf32>) -> f32
  tt.return %product : f32
}
