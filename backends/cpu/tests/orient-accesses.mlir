// RUN: triton-opt --cpu-orient-accesses %s | filecheck %s

// CHECK: %[[POINTERS:.*]] = tt.trans %pointers
// CHECK: %[[TURNED:.*]] = tt.load %[[POINTERS]] : tensor<8x16x!tt.ptr<f32>>
// CHECK: tt.trans %[[TURNED]] {{.*}} -> tensor<16x8xf32>
tt.func public @kernel(%columns: tensor<1x8x!tt.ptr<f32>>) -> tensor<16x8xf32> {
  %range = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>
  %rows = tt.expand_dims %range {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %offsets = tt.broadcast %rows : tensor<16x1xi32> -> tensor<16x8xi32>
  %starts = tt.broadcast %columns : tensor<1x8x!tt.ptr<f32>> -> tensor<16x8x!tt.ptr<f32>>
  %pointers = tt.addptr %starts, %offsets : tensor<16x8x!tt.ptr<f32>>, tensor<16x8xi32>
  %x = tt.load %pointers : tensor<16x8x!tt.ptr<f32>>
  tt.return %x : tensor<16x8xf32>
}
